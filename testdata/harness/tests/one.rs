fn main() {
    harness::main("one");
}
