//! Collecting and running on several machines.

use crate::support::{ADD, Sandbox, manifest, sorted};

fn export(sandbox: &Sandbox) -> impl PartialEq + std::fmt::Debug + use<> {
    ["function", "line", "region"].map(|kind| sandbox.export(kind))
}

#[test]
fn shards_from_one_archive_merge_into_a_full_collection() {
    let home = Sandbox::of("example");
    home.covrel("archive --archive-file tests.tar.zst").succeeds();
    let collect = |machine: &Sandbox, number| {
        let (archive, store) = (home.path("tests.tar.zst"), home.path(&format!("{number}.db")));
        let flags = format!("--archive-file {} --store {}", archive.display(), store.display());
        machine.covrel(&format!("collect --partition hash:{number}/4 {flags}"))
    };
    for number in 1..=4 {
        collect(&Sandbox::of("example"), number).succeeds().never_says("Compiling");
    }
    collect(Sandbox::of("example").edit("src/parse.rs", "right == 0", "right == 1"), 1)
        .exits(1)
        .says("`src/parse.rs` differs");
    home.covrel("merge 1.db 3.db").exits(1).says("hash:2/4").says("hash:4/4");
    home.covrel("merge 1.db 3.db --allow-missing").succeeds();
    assert_eq!(
        home.covrel("order --format list").succeeds().says("lacks these shards").lines().len(),
        20
    );

    home.covrel("merge 4.db 1.db 2.db 3.db").succeeds().says("Stored 20 tests");
    assert_eq!(home.covrel("select --changed").succeeds().never_says("shards").stdout, "none()\n");
    let merged = export(&home);
    home.covrel("collect").succeeds();
    assert_eq!(merged, export(&home));
}

#[test]
fn shards_that_measure_a_dependency_merge_across_cargo_homes() {
    let dependency = Sandbox::library(ADD);
    dependency.git("init --quiet").git("add .").git("commit --quiet --message=first");
    let source = format!("[dependencies]\none.git = 'file://{}'", dependency.root().display());
    let homes = Sandbox::empty();
    let machine = |home: &str| {
        let mut sandbox =
            Sandbox::library("#[test] fn a() { one::add(1, 1); } #[test] fn b() { a(); a(); }");
        sandbox.write("Cargo.toml", manifest("user") + &source);
        sandbox.write("covrel.toml", "scopes.both.packages = ['user', 'one']");
        sandbox.set("CARGO_HOME", &homes.path(home).display().to_string());
        sandbox.cargo(&["generate-lockfile"]).succeeds();
        sandbox
    };
    let (builder, merger) = (machine("builder"), machine("merger"));
    builder.covrel("archive --archive-file target/tests.tar.zst").succeeds();
    let archive = format!("--archive-file {}", builder.path("target/tests.tar.zst").display());
    for (number, from) in [(1, archive.as_str()), (2, "")] {
        let store = homes.path(&format!("{number}.db"));
        let flags = format!("--partition count:{number}/2 --store {} {from}", store.display());
        machine(&format!("shards/{number}")).covrel(&format!("collect {flags}")).succeeds();
    }
    merger.covrel(&format!("merge {0}/1.db {0}/2.db", homes.root().display())).succeeds();
    assert_eq!(merger.who("one::add"), ["user b 2", "user a 1"]);
    assert_eq!(merger.covrel("select --changed").succeeds().stdout, "none()\n");
    let merged = export(&merger);
    merger.covrel("collect").succeeds();
    assert_eq!(merged, export(&merger));
}

#[test]
fn shards_of_different_builds_are_refused() {
    let sandbox = Sandbox::of("example");
    sandbox.covrel("collect --partition hash:1/2 --store 1.db").succeeds();
    sandbox.covrel("collect --partition hash:2/3 --store thirds.db").succeeds();
    sandbox.covrel("merge 1.db thirds.db").exits(1).says("`hash:N/3`");
    sandbox.edit("src/parse.rs", "\"+-\"", "\"-+\"");
    sandbox.covrel("collect --partition hash:2/2 --store 2.db").succeeds();
    sandbox.covrel("merge 1.db 2.db").exits(1).says("different builds: `src/parse.rs` differs");
    sandbox
        .covrel("collect --partition hash:2/2 --store 1.db")
        .exits(1)
        .says("shards of another build");
    sandbox.covrel("collect --partition hash:3/2").exits(2);
}

#[test]
fn two_shards_in_one_store_both_survive() {
    let sandbox = Sandbox::of("example");
    let collect =
        |number| _ = sandbox.covrel(&format!("collect --partition hash:{number}/2")).succeeds();
    (1..=2).for_each(collect);
    let in_turn = export(&sandbox);
    assert_eq!(sandbox.export("line").1.len(), 20);

    fs_err::remove_file(sandbox.path("target/covrel/store.db")).unwrap();
    let store = sandbox.path("target/covrel/store.db");
    std::thread::scope(|scope| {
        scope.spawn(|| collect(1));
        Sandbox::of("example")
            .covrel(&format!("collect --partition hash:2/2 --store {}", store.display()))
            .succeeds();
    });
    assert_eq!(export(&sandbox), in_turn);
}

#[test]
fn a_selection_splits_into_shards_of_even_duration() {
    let sandbox = Sandbox::imported(
        1,
        &[("a long", 9.0, &[0]), ("a x", 3.0, &[0]), ("a y", 3.0, &[0]), ("a z", 2.0, &[0])],
    );
    let shard = |number| {
        sorted(
            sandbox
                .covrel(&format!("select --budget 100% --format list --partition hash:{number}/2"))
                .succeeds()
                .lines(),
        )
    };
    assert_eq!([shard(1), shard(2)], [vec!["a long"], vec!["a x", "a y", "a z"]]);

    let sandbox = Sandbox::of("example");
    let ran = [1, 2, 3].into_iter().flat_map(|number| {
        let log =
            sandbox.covrel(&format!("run --partition hash:{number}/3")).succeeds().stderr.clone();
        Vec::from_iter(
            log.lines()
                .filter(|line| line.contains("PASS"))
                .map(|line| line.split_once(") ").unwrap().1.to_owned()),
        )
    });
    assert_eq!(sorted(ran.collect()), sandbox.nextest_list(&[]));
}

#[test]
fn a_shard_that_must_collect_to_select_says_so() {
    let sandbox = Sandbox::library("#[test] fn a() {} #[test] fn b() {}");
    let select = || sandbox.covrel("select --partition hash:1/2");
    select().succeeds().says("give every shard the same store");
    select().succeeds().never_says("the same store");
}

#[test]
fn a_shard_that_must_collect_for_itself_answers_for_every_test() {
    let sandbox = Sandbox::library("#[test] fn fails() { panic!() } #[test] fn passes() {}");
    for number in 1..=2 {
        sandbox.covrel(&format!("run --partition hash:{number}/2")).exits(100);
        fs_err::remove_file(sandbox.path("target/covrel/store.db")).unwrap();
    }
}
