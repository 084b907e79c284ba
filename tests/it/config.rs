//! `covrel.toml` and `init`.

use crate::support::Sandbox;

fn suite() -> Sandbox {
    Sandbox::imported(
        4,
        &[
            ("a parse::x", 1.0, &[0]),
            ("a print::y", 1.0, &[1]),
            ("a::cli stray", 1.0, &[0, 1, 2, 3]),
        ],
    )
}

const CONFIG: &str = "[partitions.zeta]\nusage = 30\ntests = 'test(parse)'\n\n[partitions.\"é\"]\nusage = 70\ntests = 'kind(lib)'\n";

#[test]
fn the_first_matching_partition_wins_and_the_unmatched_come_last() {
    let sandbox = suite();
    sandbox.write("covrel.toml", CONFIG);
    let order = sandbox.covrel("order --format json");
    let json = order.succeeds().says("1 test in no partition").says("a::cli stray").json();
    assert_eq!(
        [0, 1, 2].map(|rank| json["tests"][rank]["partition"].as_str()),
        [Some("é"), Some("zeta"), None]
    );
    for strategy in [
        "covrel",
        "operational",
        "greedy-total",
        "greedy-additional",
        "relevant",
        "fastest",
        "random",
    ] {
        assert_eq!(
            sandbox
                .covrel(&format!("order --format list --strategy {strategy}"))
                .succeeds()
                .lines()[2],
            "a::cli stray"
        );
    }
}

#[test]
fn the_file_means_the_same_however_it_is_saved() {
    let sandbox = suite();
    let order = |config: &[u8]| {
        sandbox.write("covrel.toml", config).covrel("order --format json").succeeds().json()
    };
    let clean = order(CONFIG.as_bytes());
    assert_eq!(
        order(format!("\u{feff}{}", CONFIG.replace('\n', "\r\n").trim_end()).as_bytes()),
        clean
    );
    assert_eq!(
        order(
            &format!("\u{feff}{CONFIG}")
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect::<Vec<_>>()
        ),
        clean
    );
    assert_eq!(order(CONFIG.replace("30", "0.3").replace("70", "0.7").as_bytes()), clean);
    assert_eq!(order(CONFIG.replace("30", "'30%'").replace("70", "'70 %'").as_bytes()), clean);
    sandbox.write("covrel.toml", b"# caf\xe9").covrel("order").exits(2).says("not UTF-8");
}

#[test]
fn mistakes_point_at_their_line() {
    let sandbox = suite();
    for (config, line, message) in [
        (CONFIG.replace("usage = 70", "usgae = 70"), 6, "unknown field `usgae`"),
        (CONFIG.replace("70", "-1"), 6, "not negative"),
        (CONFIG.replace("70", "nan"), 6, "not negative"),
        (CONFIG.replace("70", "'70%'"), 6, "both as percentages and as plain numbers"),
        (CONFIG.replace("30", "0").replace("70", "0"), 2, "adds up to zero"),
        (CONFIG.replace("test(parse)", "test(/^prase::/)"), 3, "`parse`"),
        (CONFIG.replace("test(parse)", "all()"), 7, "move this one up"),
        (CONFIG.replace("kind(lib)", "kind(lib"), 7, "invalid filterset"),
        (CONFIG.replace("kind(lib)", "binary_id(b)"), 7, "invalid filterset"),
        ("[strategies.covrel]\ngamma = 2".to_owned(), 2, "from 0 to 1"),
    ] {
        sandbox
            .write("covrel.toml", config)
            .covrel("select")
            .exits(2)
            .says(&format!("covrel.toml:{line}:"))
            .says(message);
    }
    sandbox
        .covrel("select --covrel-config absent.toml")
        .exits(2)
        .says("`absent.toml` does not exist");
}

#[test]
fn a_draft_changes_no_order_and_replaces_no_file() {
    let sandbox = Sandbox::of("example");
    let written = sandbox.read("covrel.toml");
    sandbox.covrel("init").exits(2).says("--force");
    assert_eq!(sandbox.read("covrel.toml"), written);
    assert!(sandbox.read("covrel.toml").contains("calculator"));
    sandbox.covrel("init --force").succeeds();
    assert!(sandbox.read("covrel.toml").contains("[partitions.\"calc/token\"]\nusage = 3"));
    let drafted = sandbox.covrel("order --format json").succeeds().never_says("warning").json();
    assert_eq!(
        sandbox.write("covrel.toml", "").covrel("order --format json").succeeds().json(),
        drafted
    );
}

const EVERY_INPUT_KEY: &str = r#"
[operations.all]
call = "()"
timeout = "1s"
usage = "70%"
inputs.a = { type = "u64", min = 0, max = "18446744073709551615", distribution = "poisson", mean = 2 }
inputs.b = { type = "f64", distribution = "log-normal", mu = 0, sigma = 1 }
inputs.c = { type = "f32", distribution = "exponential", rate = 0.5 }
inputs.d = { type = "f64", distribution = "gamma", shape = 1, scale = 2 }
inputs.e = { type = "f64", distribution = "beta", alpha = 1, beta = 2 }
inputs.f = { type = "i8", min = 0, max = 9, distribution = "triangular", mode = 2 }
inputs.g = { type = "u8", distribution = "binomial", trials = 9, p = 0.5 }
inputs.h = { type = "char", values = ["a", "b"], distribution = "weighted", weights = [1, 2] }
inputs.i = { type = "str", min_len = 1, max_len = 4, alphabet = "ab" }
inputs.j = { type = "bool", min = true }
"#;

#[test]
fn the_schema_and_the_reader_agree() {
    let sandbox = suite();
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.add_resource("schema.json", sandbox.covrel("schema").succeeds().json()).unwrap();
    let schema = compiler.compile("schema.json", &mut schemas).unwrap();
    let verdicts = |config: &str| {
        let is_valid = schemas.validate(&toml::from_str(config).unwrap(), schema).is_ok();
        (is_valid, sandbox.write("covrel.toml", config).covrel("status").code)
    };

    let mut sound = crate::manual::configurations();
    assert!(!sound.is_empty());
    sound.extend([CONFIG, EVERY_INPUT_KEY].map(str::to_owned));
    for config in sound {
        assert_eq!(verdicts(&config), (true, Some(0)), "{config}");
    }
    for config in [
        CONFIG.replace("usage = 70", "usgae = 70"),
        CONFIG.replace("70", "-1"),
        CONFIG.replace("70", "'seventy'"),
        EVERY_INPUT_KEY.replace("sigma", "sigm"),
        EVERY_INPUT_KEY.replace("f32", "f16"),
        "scopes.a.entry = []".to_owned(),
        "strategies.covrel.gamma = 2".to_owned(),
    ] {
        assert_eq!(verdicts(&config), (false, Some(2)), "{config}");
    }
}
