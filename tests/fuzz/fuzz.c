#include "tests/fuzz/fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/files.h"
#include "common/base/log.h"
#include "common/store/checksum.h"

const fuzz_target *const fuzz_targets[] = {&fuzz_prototxt,  &fuzz_net,       &fuzz_weights, &fuzz_records,
                                           &fuzz_idx_cifar, &fuzz_lists,     &fuzz_boxes,   &fuzz_index,
                                           &fuzz_manifest,  &fuzz_databases, nullptr};

sl_error fuzz_error;
static const char *work_directory;

void fuzz_init_target(const fuzz_target *target, const char *directory, fuzz_list *seeds,
                      fuzz_list *dictionary)
{
    work_directory = directory;
    sl_log_set_muted(true);
    target->seed(seeds, dictionary);
}

void fuzz_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: %s is false; the last message was: %s\n", file, line, condition,
            fuzz_error.message);
    abort();
}

static uint8_t *allocate_item(fuzz_list *list, size_t size)
{
    uint8_t *item_data = sl_arena_alloc(&list->memory, size, 1);
    REQUIRE(item_data);
    REQUIRE_OK(SL_RESERVE(list->items, list->capacity, list->count + 1, &fuzz_error));
    list->items[list->count++] = (sl_bytes){item_data, size};
    return item_data;
}

void fuzz_add(fuzz_list *list, sl_bytes item)
{
    memcpy(allocate_item(list, item.size), item.data, item.size);
}

void fuzz_add_variant(fuzz_list *list, uint8_t variant, sl_bytes item)
{
    uint8_t *item_data = allocate_item(list, 1 + item.size);
    *item_data = variant;
    memcpy(item_data + 1, item.data, item.size);
}

void fuzz_add_tokens(fuzz_list *list, const char *tokens)
{
    for (sl_bytes rest = fuzz_string_to_bytes(tokens); rest.size;)
        fuzz_add(list, fuzz_consume_until(&rest, "|"));
}

void fuzz_list_free(fuzz_list *list)
{
    free(list->items);
    sl_arena_free(&list->memory);
}

sl_bytes fuzz_string_to_bytes(const char *text)
{
    return (sl_bytes){(const uint8_t *)text, strlen(text)};
}

uint8_t fuzz_consume_variant(sl_bytes *input)
{
    if (!input->size)
        return 0;
    input->size--;
    return *input->data++;
}

sl_bytes fuzz_consume_until(sl_bytes *rest, const char *delimiter)
{
    sl_bytes prefix = *rest;
    size_t length = strlen(delimiter), consumed = rest->size;
    for (size_t offset = 0; offset + length <= prefix.size; offset++) {
        if (rest->data[offset] == (uint8_t)*delimiter &&
            memcmp(rest->data + offset, delimiter, length) == 0) {
            prefix.size = offset;
            consumed = offset + length;
        }
    }
    *rest = (sl_bytes){rest->data + consumed, rest->size - consumed};
    return prefix;
}

void fuzz_touch_memory(const void *data, size_t size)
{
    uint8_t chunk[4096];
    for (size_t offset = 0; offset < size; offset += sizeof chunk) {
        size_t length = SL_MIN(size - offset, sizeof chunk);
        sl_checksum_bytes((sl_bytes){memcpy(chunk, (const uint8_t *)data + offset, length), 1}, 0);
    }
}

void fuzz_append(sl_buffer *buffer, const void *data, size_t size)
{
    REQUIRE_OK(sl_buffer_append(buffer, data, size, &fuzz_error));
}

void fuzz_splice(sl_buffer *buffer, size_t offset, size_t removed, sl_bytes inserted)
{
    sl_buffer result = {0};
    fuzz_append(&result, buffer->data, offset);
    fuzz_append(&result, inserted.data, inserted.size);
    fuzz_append(&result, buffer->data + offset + removed, buffer->size - offset - removed);
    sl_buffer_free(buffer);
    *buffer = result;
}

sl_path fuzz_get_path(const char *name)
{
    sl_path path;
    REQUIRE_OK(sl_path_join(&path, work_directory, name, &fuzz_error));
    return path;
}

sl_path fuzz_write_file(const char *name, sl_bytes content)
{
    sl_path path = fuzz_get_path(name);
    sl_file *file;
    REQUIRE_OK(sl_file_create(path.text, &file, &fuzz_error));
    REQUIRE_OK(sl_file_write(file, content.data, content.size, &fuzz_error));
    sl_file_close(file);
    return path;
}

sl_buffer fuzz_read_file(const char *path)
{
    sl_buffer content = {0};
    REQUIRE_OK(sl_read_file(path, UINT32_MAX, &content, &fuzz_error));
    return content;
}
