fn main() {
    harness::main("two");
}
