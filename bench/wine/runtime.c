/* What MSVC's `msvcrt.lib` gives a program or a library beside the imports: its initializers, its
   table of thread-local storage, and a few symbols that the compiler refers to. */

#include <stddef.h>

typedef void (*Function)(void);

#define IN_SECTION(name) __attribute__((section(name), used))

/* The linker sorts the sections of a group by what follows the `$`.
   https://learn.microsoft.com/en-us/cpp/c-runtime-library/crt-initialization */
IN_SECTION(".CRT$XIA") Function c_initializers[1];
IN_SECTION(".CRT$XIZ") Function c_initializers_end[1];
IN_SECTION(".CRT$XCA") Function constructors[1];
IN_SECTION(".CRT$XCZ") Function constructors_end[1];
IN_SECTION(".CRT$XLA") Function thread_callbacks[1];
IN_SECTION(".CRT$XLZ") Function thread_callbacks_end[1];
IN_SECTION(".tls") char thread_data = 0;
IN_SECTION(".tls$ZZZ") char thread_data_end = 0;

unsigned _tls_index;

/* https://learn.microsoft.com/en-us/windows/win32/debug/pe-format#the-tls-directory */
const struct {
    void *start, *end, *index, *callbacks;
    unsigned zeros, characteristics;
} _tls_used = {&thread_data, &thread_data_end, &_tls_index, thread_callbacks + 1, 0, 0};

int _fltused;
size_t __security_cookie;
void __security_check_cookie(size_t cookie) {}
void *type_info_table[1] __asm__("\"??_7type_info@@6B@\"");
__asm__(".text\n.globl __chkstk\n__chkstk: jmp ___chkstk_ms");

/* MinGW's mathematical functions report to this. */
void __mingw_raise_matherr(void) {}

void _initterm(Function *first, Function *end);
int _crt_atexit(Function function);

int atexit(Function function) { return _crt_atexit(function); }

void run_initializers(void) {
    _initterm(c_initializers, c_initializers_end);
    _initterm(constructors, constructors_end);
}

int _DllMainCRTStartup(void *library, unsigned reason, void *reserved) {
    const unsigned PROCESS_ATTACH = 1;
    if (reason == PROCESS_ATTACH) run_initializers();
    return 1;
}
