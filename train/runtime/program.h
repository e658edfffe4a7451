/* A graph compiled for one device: a kernel for each op, and one arena for the tensors without external
 * memory. */
#ifndef SL_RUNTIME_PROGRAM_H
#define SL_RUNTIME_PROGRAM_H

#include "train/backend/backend.h"
#include "train/passes/passes.h"

typedef struct sl_program sl_program;

/* The graph, which must no longer change, and the device must outlive the program. Of `passes`, only
 * SL_PASS_MEMORY_REUSE applies here. */
sl_status sl_program_open(const sl_graph *graph, sl_device *device, unsigned passes, sl_program **program,
                          sl_error *err);
void sl_program_close(sl_program *program);

/* Runs ops [first, end) and allocates nothing. A tensor that is not kept is valid only until its last
 * consumer has run, so a backward range needs a new run of the forward range before it. */
sl_status sl_program_run(sl_program *program, size_t first, size_t end, sl_error *err);

/* The tensor's device address, for sl_upload() and sl_download(). */
void *sl_program_get_address(const sl_program *program, sl_tensor tensor);
size_t sl_program_get_arena_size(const sl_program *program);

#endif
