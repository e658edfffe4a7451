/* Protobuf reflection through protobuf-c's descriptors, and the internals of sl_document (arena and source
 * map) for the code that builds one. */
#ifndef SL_CAFFE_MESSAGE_REFLECTION_H
#define SL_CAFFE_MESSAGE_REFLECTION_H

#include <protobuf-c/protobuf-c.h>

#include "common/base/arena.h"
#include "common/base/buffer.h"
#include "formats/caffe/message/source_location.h"

typedef ProtobufCMessageDescriptor sl_message_type;
typedef ProtobufCFieldDescriptor sl_field;

/* Both are 1-based. A line of 0 means that the position is unknown. */
typedef struct sl_position {
    int line, column;
} sl_position;

typedef struct sl_document {
    sl_arena arena;
    const char *path;
    void *root;
    struct sl_source_map_entry *source_map; /* The first `sorted_count` are sorted. */
    size_t source_map_count, source_map_capacity, sorted_count;
    size_t block_count; /* Parsed from text, or created from lists by upgrading. */
} sl_document;

/* A block takes a few bytes of a file, and a hundred times that in memory. */
enum { SL_MAX_BLOCKS = 250000 };

sl_source_location sl_reflection_format_position(const sl_document *document, sl_position position);

/* Records the position where `message` sets `field`, or where it starts if `field` is NULL. */
sl_status sl_reflection_record_position(sl_document *document, const void *message, const char *field,
                                        sl_position position, sl_error *err);
/* Sorts the source map, which makes its entries visible to sl_reflection_find_position(). */
void sl_reflection_sort_positions(sl_document *document);
/* The position of `field`, else that of the message. */
sl_position sl_reflection_find_position(const sl_document *document, const void *message, const char *field);

/* Creates a message with default values. Returns NULL if out of memory. */
void *sl_reflection_create_message(sl_document *document, const sl_message_type *type, sl_position position,
                                   sl_error *err);

/* Sets a singular field, or appends to a repeated one that only this function has filled. `value` points to
 * the field's C type. */
sl_status sl_reflection_set_field(sl_document *document, void *message, const sl_field *field,
                                  const void *value, sl_error *err);

/* The field of that name, or NULL. */
const sl_field *sl_field_find_by_name(const void *message, const char *name);
bool sl_field_is_set(const void *message, const sl_field *field);
/* The in-memory size of one value, where strings and messages are pointers. */
size_t sl_field_get_value_size(const sl_field *field);

/* If `from` sets `field` and `to` has one of the same name and type, moves the value and its position. */
sl_status sl_reflection_move_field(sl_document *document, void *to, void *from, const sl_field *field,
                                   sl_error *err);
/* Likewise for every field, but leaves `from` unchanged. */
sl_status sl_reflection_copy_fields(sl_document *document, void *to, void *from, sl_error *err);

#endif
