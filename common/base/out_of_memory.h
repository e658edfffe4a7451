/* Out-of-memory handler for third-party libraries that cannot survive a failed allocation. For programs
 * only. */
#ifndef SL_BASE_OUT_OF_MEMORY_H
#define SL_BASE_OUT_OF_MEMORY_H

/* From now on, a failed allocation in Jansson or LevelDB exits with a message and status 1, which is as safe
 * as a kill. Otherwise Jansson silently drops characters and keys, and LevelDB deadlocks. Call it before any
 * thread starts. `program` is borrowed. */
void sl_install_out_of_memory_handler(const char *program);

#endif
