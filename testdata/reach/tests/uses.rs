use reach::given::*;

#[test]
fn run() {
    assert!(reach::run(2) > 0);
}

#[test]
fn given() {
    let _guard = entry_guard();
    assert_eq!(entry_object(&Holder(Box::new(File))), 1);
    assert_eq!(entry_generic(Tested), 2);
    assert_eq!(reach::block_on(entry_async()), 5);
    assert_eq!(entry_pointer(POINTER), 6);
    let (boxed, pointer) = never_called_maker();
    assert_eq!(entry_boxed(&boxed) + entry_pointer(pointer), 15);
}

#[test]
fn other() {
    assert!(entry_callback(|| reach::never_run(&[1])) > 0);
}

#[test]
fn open() {
    use reach::open::*;
    assert_eq!(by_constant::<true>() + by_associated_constant::<Plain>(), 4);
    assert_eq!(digest(5u8), 5);
    assert_eq!(lazily().map(|token| token.0).sum::<u32>(), 6);
}
