/* The entry point of a program. It is apart from runtime.c, as a library has no `main`. */

void run_initializers(void);
void exit(int code);
int main(int count, char **words);

/* Rust's std asks the system for the arguments. */
void mainCRTStartup(void) {
    run_initializers();
    exit(main(0, 0));
}
