#ifndef SL_PLATFORM_COMPILER_H
#define SL_PLATFORM_COMPILER_H

/* MinGW's gcc treats "printf" as Microsoft's format dialect. */
#ifdef __clang__
#define SL_PRINTF(format_index, first_argument_index)                                                        \
    __attribute__((format(printf, format_index, first_argument_index)))
#else
#define SL_PRINTF(format_index, first_argument_index)                                                        \
    __attribute__((format(gnu_printf, format_index, first_argument_index)))
#endif

#endif
