"""`explore`'s proofs against cargo-fuzz and a million random inputs, in debug and in release.

Usage: explore.py [CPU_SECONDS]. cargo-fuzz needs a nightly toolchain and a C++ compiler.
"""

import re
import sys
from dataclasses import dataclass

import fuzzing
from common import REPOSITORY, WORK

# Half of the inputs are of any bytes, and half of the letters that the code treats specially.
RANDOM = """
#[test]
fn random() {{
    let mut state = 0x9e37_79b9_7f4a_7c15_u64;
    let mut below = |limit: usize| {{
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        (state >> 20) as usize % limit
    }};
    let (letters, mut fed) = ({letters}, 0);
    while fed < 1_000_000 {{
        let len = if below(2) == 0 {{ {max_len} }} else {{ below({max_len} + 1) }};
        let any = fed % 2 == 0;
        let byte = |_| if any {{ below(256) as u8 }} else {{ letters[below(letters.len())] }};
        let data: &[u8] = &Vec::from_iter((0..len).map(byte));
        if {is_in_domain} {{
            {feed}
            fed += 1;
        }}
    }}
}}
"""


@dataclass
class Subject:
    name: str
    config: str
    feed: str
    max_len: int
    letters: str
    is_in_domain: str = "true"
    version: str | None = None


SUBJECTS = [
    Subject(
        "guards",
        re.sub(r"\ball\b", "guards", (REPOSITORY / "testdata/guards/covrel.toml").read_text()),
        """if data.len() >= 16 {
            let number = |n: usize| i32::from_le_bytes(data[4 * n..][..4].try_into().unwrap());
            guards::gate(number(0), number(1), number(2), number(3), &data[16..]);
        }""",
        20,
        r'b"\0\0\0\0\0\0\0\0\x3c\x5a\xb4\xff"',
        "data.len() >= 16",
    ),
    Subject(
        "semver",
        fuzzing.scope("semver", "semver::Version::parse(&text)", '{ type = "str", max_len = 7 }'),
        "if let Ok(text) = std::str::from_utf8(data) { let _ = semver::Version::parse(text); }",
        7,
        'b"000119...-+a* "',
        "std::str::from_utf8(data).is_ok()",
        "1.0.28",
    ),
    Subject(
        "serde_json",
        fuzzing.scope(
            "serde_json",
            "serde_json::from_slice::<serde_json::Value>(&text)",
            '{ type = "bytes", max_len = 4 }',
        ),
        "let _ = serde_json::from_slice::<serde_json::Value>(data);",
        4,
        r'b"019-+.eE[]{}\"\":,\\/ \ntrufalsnb"',
        version="1.0.157",
    ),
]


def measure(subject: Subject, seconds: int) -> bool:
    name = subject.name
    needs = f'{name} = "={subject.version}"' if subject.version else ""
    source = "" if needs else (REPOSITORY / "testdata/guards/src/lib.rs").read_text()
    files = {
        "Cargo.toml": fuzzing.MANIFEST.format(name="user" if needs else name) + needs,
        "covrel.toml": subject.config,
        "src/lib.rs": source,
        "tests/inputs.rs": RANDOM.format(**vars(subject)) + fuzzing.replay_test(name, subject.feed),
    }
    root = fuzzing.write(WORK / f"explore-{name}", files)
    programs = fuzzing.build_fuzzers(root, needs or 'guards.path = ".."', {name: subject.feed})
    fuzzing.fuzz(programs[name], name, [], seconds, f"-max_len={subject.max_len}", "-seed=1")
    builds = {"debug": fuzzing.executed(root), "release": fuzzing.executed(root, "--release")}
    # Each search ends by itself. A limit in wall time would depend on how busy the machine is.
    result, _ = fuzzing.explore(root, name, "--time=30m")
    ours, unreachable, unknown = (
        fuzzing.judged(result, verdict) for verdict in ["witnessed", "unreachable", "unknown"]
    )
    measured, runs = ours | unreachable | unknown, result["operations"][0]["runs"]
    print(f"{name}: {len(ours)} witnessed, {len(unreachable)} unreachable, {len(unknown)} unknown")
    print(f"  {runs['confirmed']} of {runs['interpreted']} interpreted runs were the same natively")
    is_sound = runs["confirmed"] == runs["interpreted"]
    for build, tests in builds.items():
        fuzzed, drawn = tests[name] & measured, tests["random"] & measured
        refuted = (fuzzed | drawn) & unreachable
        print(f"  {build}: cargo-fuzz {len(fuzzed)}, random {len(drawn)}, refuted {len(refuted)}")
        is_sound &= not refuted
    return bool(is_sound)


def main() -> None:
    seconds = int(sys.argv[1]) if sys.argv[1:] else 10
    results = [measure(subject, seconds) for subject in SUBJECTS]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
