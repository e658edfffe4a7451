#include <jansson.h>

#include <cstdlib>
#include <new>

extern "C" {
#include "common/base/log.h"
#include "common/base/out_of_memory.h"
#include "common/platform/process.h"
}

namespace
{

const char *program_name;

[[noreturn]] void exit_out_of_memory()
{
    sl_error err;
    (void)sl_fail_memory(&err);
    sl_log_set_status_line("");
    sl_log("%s: error: %s", program_name, err.message);
    sl_process_exit(1);
}

void *allocate_or_exit(size_t size)
{
    void *block = std::malloc(size);
    if (!block)
        exit_out_of_memory();
    return block;
}

} // namespace

void sl_install_out_of_memory_handler(const char *program)
{
    program_name = program;
    json_set_alloc_funcs(allocate_or_exit, std::free);
    std::set_new_handler(exit_out_of_memory);
}
