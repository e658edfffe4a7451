/* Fuzz targets, for libFuzzer (libfuzzer_program.c) and for a short deterministic run (mutation_test.c).
 * Seeds are read from the repository, so both run in its root. */
#ifndef SL_TESTS_FUZZ_H
#define SL_TESTS_FUZZ_H

#include "common/base/arena.h"
#include "common/base/buffer.h"
#include "common/base/path.h"
#include "common/base/random.h"

/* An owning list of byte strings. Zero-initialized means empty. */
typedef struct fuzz_list {
    sl_bytes *items;
    size_t count, capacity;
    sl_arena memory;
} fuzz_list;

void fuzz_add(fuzz_list *list, sl_bytes item);
/* Adds `variant` followed by `item`; fuzz_consume_variant() is the inverse. */
void fuzz_add_variant(fuzz_list *list, uint8_t variant, sl_bytes item);
/* Adds each of the '|'-separated tokens. */
void fuzz_add_tokens(fuzz_list *list, const char *tokens);
void fuzz_list_free(fuzz_list *list);

typedef struct fuzz_target {
    const char *name;
    size_t max_size;
    /* Fills the seed corpus with valid inputs, and the dictionary with tokens to insert. Called before
     * `run`. */
    void (*seed)(fuzz_list *seeds, fuzz_list *dictionary);
    /* Returns whether the input was accepted. Aborts if an invariant is violated. */
    bool (*run)(sl_bytes input);
    /* Optional structure-aware mutator, used for half of the mutations. */
    void (*custom_mutator)(sl_buffer *input, sl_random *random);
} fuzz_target;

extern const fuzz_target fuzz_prototxt, fuzz_net, fuzz_weights, fuzz_records, fuzz_idx_cifar, fuzz_lists,
    fuzz_boxes, fuzz_index, fuzz_manifest, fuzz_databases;
/* NULL-terminated. */
extern const fuzz_target *const fuzz_targets[];

/* Seeds a target, which writes its files to `directory`; that must be empty, and the string is borrowed.
 * Mutes the log. */
void fuzz_init_target(const fuzz_target *target, const char *directory, fuzz_list *seeds,
                      fuzz_list *dictionary);

/* Helpers for the targets. */
extern sl_error fuzz_error;

_Noreturn void fuzz_fail(const char *file, int line, const char *condition);
#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
#define REQUIRE_OK(call) REQUIRE((call) == SL_OK)

#define FUZZ_BYTES(literal) ((sl_bytes){(const uint8_t *)(literal), sizeof(literal) - 1})
sl_bytes fuzz_string_to_bytes(const char *text);

/* Consumes and returns the first byte of `input`; 0 if it is empty. */
uint8_t fuzz_consume_variant(sl_bytes *input);
/* Consumes through the first `delimiter` and returns the bytes before it; all remaining bytes if there is
 * none. */
sl_bytes fuzz_consume_until(sl_bytes *rest, const char *delimiter);

/* Reads each byte, so that the sanitizer checks them. */
void fuzz_touch_memory(const void *data, size_t size);
void fuzz_append(sl_buffer *buffer, const void *data, size_t size);
/* Replaces `removed` bytes at `offset` with `inserted`. */
void fuzz_splice(sl_buffer *buffer, size_t offset, size_t removed, sl_bytes inserted);

/* `name` is relative to the target's directory. fuzz_write_file() returns the path. */
sl_path fuzz_get_path(const char *name);
sl_path fuzz_write_file(const char *name, sl_bytes content);
/* The caller frees the buffer. */
sl_buffer fuzz_read_file(const char *path);

#endif
