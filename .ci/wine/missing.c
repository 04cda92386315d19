/* What Windows 10 has and Wine 8 lacks. Only the tests use it, as bcryptprimitives.dll and icuuc.dll. */
#include <windows.h>

BOOLEAN WINAPI SystemFunction036(void *buffer, ULONG size);

/* Extensions written in Rust take their random bytes from here. */
__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *buffer, SIZE_T size) {
    return SystemFunction036(buffer, (ULONG)size);
}

/* Qt links to ICU for the text encodings that it does not have itself. There are none here. */
__declspec(dllexport) int ucnv_countAvailable(void) { return 0; }
