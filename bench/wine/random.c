/* `bcryptprimitives.dll`, from which Rust's std gets random bytes. Wine 8.0 lacks it. */

#include <stddef.h>

unsigned char SystemFunction036(void *bytes, unsigned length);

__declspec(dllexport) int ProcessPrng(void *bytes, size_t length) {
    return SystemFunction036(bytes, length);
}
