#include "formats/caffe/message/reflection.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct sl_source_map_entry {
    uintptr_t message;
    const char *field;
    sl_position position;
} sl_source_map_entry;

sl_source_location sl_reflection_format_position(const sl_document *document, sl_position position)
{
    sl_source_location location;
    if (position.line)
        snprintf(location.text, sizeof location.text, "%.990s:%d:%d", document->path, position.line,
                 position.column);
    else
        snprintf(location.text, sizeof location.text, "%s", document->path);
    return location;
}

sl_status sl_reflection_record_position(sl_document *document, const void *message, const char *field,
                                        sl_position position, sl_error *err)
{
    if (!position.line)
        return SL_OK;
    SL_TRY(
        SL_RESERVE(document->source_map, document->source_map_capacity, document->source_map_count + 1, err));
    document->source_map[document->source_map_count++] =
        (sl_source_map_entry){(uintptr_t)message, field, position};
    return SL_OK;
}

static int compare_by_message(const void *a, const void *b)
{
    const sl_source_map_entry *left = a, *right = b;
    return (left->message > right->message) - (left->message < right->message);
}

void sl_reflection_sort_positions(sl_document *document)
{
    if (document->source_map_count > document->sorted_count)
        qsort(document->source_map, document->source_map_count, sizeof *document->source_map,
              compare_by_message);
    document->sorted_count = document->source_map_count;
}

static size_t find_first_entry(const sl_document *document, uintptr_t message)
{
    size_t low = 0, high = document->sorted_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (document->source_map[middle].message < message)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

sl_position sl_reflection_find_position(const sl_document *document, const void *message, const char *field)
{
    sl_position start = {0};
    for (size_t i = find_first_entry(document, (uintptr_t)message); i < document->sorted_count; i++) {
        const sl_source_map_entry *entry = &document->source_map[i];
        if (entry->message != (uintptr_t)message)
            break;
        if (!entry->field)
            start = entry->position;
        else if (field && strcmp(entry->field, field) == 0)
            return entry->position;
    }
    return start;
}

void *sl_reflection_create_message(sl_document *document, const sl_message_type *type, sl_position position,
                                   sl_error *err)
{
    void *message = sl_arena_alloc(&document->arena, 1, type->sizeof_message);
    if (!message) {
        (void)sl_fail_memory(err);
        return nullptr;
    }
    protobuf_c_message_init(type, message);
    return sl_reflection_record_position(document, message, nullptr, position, err) == SL_OK ? message
                                                                                             : nullptr;
}

static void *get_member_address(const void *message, size_t offset)
{
    return (char *)message + offset;
}

size_t sl_field_get_value_size(const sl_field *field)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_DOUBLE:
        return 8;
    case PROTOBUF_C_TYPE_BYTES:
        return sizeof(ProtobufCBinaryData);
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_MESSAGE:
        return sizeof(void *);
    default: /* Caffe's other types are all 32-bit. */
        return 4;
    }
}

static void *get_pointer_field(const void *message, const sl_field *field)
{
    void *pointer;
    memcpy(&pointer, get_member_address(message, field->offset), sizeof pointer);
    return pointer;
}

static sl_status append_repeated_value(sl_document *document, void *message, const sl_field *field,
                                       const void *value, sl_error *err)
{
    size_t *count = get_member_address(message, field->quantifier_offset),
           size = sl_field_get_value_size(field);
    char *items = get_pointer_field(message, field);
    /* Capacities are powers of two, so the count tells when an array is full. */
    if ((*count & (*count - 1)) == 0) {
        char *grown = sl_arena_alloc(&document->arena, SL_MAX(1, 2 * *count), size);
        if (!grown)
            return sl_fail_memory(err);
        items = *count ? memcpy(grown, items, *count * size) : grown;
        memcpy(get_member_address(message, field->offset), &items, sizeof items);
    }
    memcpy(items + (*count)++ * size, value, size);
    return SL_OK;
}

sl_status sl_reflection_set_field(sl_document *document, void *message, const sl_field *field,
                                  const void *value, sl_error *err)
{
    if (field->label == PROTOBUF_C_LABEL_REPEATED)
        return append_repeated_value(document, message, field, value, err);
    memcpy(get_member_address(message, field->offset), value, sl_field_get_value_size(field));
    if (field->quantifier_offset)
        *(protobuf_c_boolean *)get_member_address(message, field->quantifier_offset) = true;
    return SL_OK;
}

const sl_field *sl_field_find_by_name(const void *message, const char *name)
{
    const ProtobufCMessage *base = message;
    return protobuf_c_message_descriptor_get_field_by_name(base->descriptor, name);
}

bool sl_field_is_set(const void *message, const sl_field *field)
{
    if (field->label == PROTOBUF_C_LABEL_REQUIRED)
        return true;
    if (field->label == PROTOBUF_C_LABEL_REPEATED)
        return *(size_t *)get_member_address(message, field->quantifier_offset) > 0;
    if (field->quantifier_offset)
        return *(protobuf_c_boolean *)get_member_address(message, field->quantifier_offset);
    const void *pointer = get_pointer_field(message, field);
    return pointer && pointer != field->default_value;
}

static void copy_value(void *to, const sl_field *target, const void *from, const sl_field *field)
{
    bool repeated = field->label == PROTOBUF_C_LABEL_REPEATED;
    memcpy(get_member_address(to, target->offset), get_member_address(from, field->offset),
           repeated ? sizeof(void *) : sl_field_get_value_size(field));
    if (field->quantifier_offset)
        memcpy(get_member_address(to, target->quantifier_offset),
               get_member_address(from, field->quantifier_offset),
               repeated ? sizeof(size_t) : sizeof(protobuf_c_boolean));
}

/* `defaults` is a message of the same type as `from`, with default values. */
static sl_status move_field(sl_document *document, void *to, void *from, const sl_field *field,
                            const void *defaults, sl_error *err)
{
    const sl_field *target = sl_field_is_set(from, field) ? sl_field_find_by_name(to, field->name) : nullptr;
    if (!target || target->label != field->label || target->type != field->type ||
        target->descriptor != field->descriptor)
        return SL_OK;
    copy_value(to, target, from, field);
    if (defaults)
        copy_value(from, field, defaults, field);
    return sl_reflection_record_position(document, to, target->name,
                                         sl_reflection_find_position(document, from, field->name), err);
}

sl_status sl_reflection_move_field(sl_document *document, void *to, void *from, const sl_field *field,
                                   sl_error *err)
{
    const void *defaults =
        sl_reflection_create_message(document, ((ProtobufCMessage *)from)->descriptor, (sl_position){0}, err);
    return defaults ? move_field(document, to, from, field, defaults, err) : SL_NO_MEMORY;
}

sl_status sl_reflection_copy_fields(sl_document *document, void *to, void *from, sl_error *err)
{
    const sl_message_type *type = ((ProtobufCMessage *)from)->descriptor;
    for (unsigned i = 0; i < type->n_fields; i++)
        SL_TRY(move_field(document, to, from, &type->fields[i], nullptr, err));
    return SL_OK;
}
