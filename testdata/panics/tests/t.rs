use std::panic::catch_unwind;
use std::process::Command;

#[test]
#[should_panic]
fn branches() {
    panics::branches(10);
}

#[test]
fn under_a_hook_and_without_variables() {
    std::panic::set_hook(Box::new(|_| ()));
    std::env::remove_var("LLVM_PROFILE_FILE");
    catch_unwind(|| panics::block(10)).unwrap_err();
    catch_unwind(|| panics::arguments(10)).unwrap_err();
    catch_unwind(panics::rounds).unwrap_err();
    catch_unwind(|| panics::recurses(500)).unwrap_err();
}

#[test]
fn beside_calls_that_return() {
    panics::twice(0);
    panics::twice(1);
    catch_unwind(|| panics::twice(10)).unwrap_err();
}

#[test]
fn caught_by_the_library() {
    panics::catches();
    panics::joins();
}

#[test]
fn in_children() {
    let succeeds = |word| Command::new(env!("CARGO_BIN_EXE_panics")).arg(word).status().unwrap();
    assert!(!succeeds("abort").success());
    assert!(succeeds("exit").success());
}
