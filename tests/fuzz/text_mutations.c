#include "tests/fuzz/text_mutations.h"

#include <string.h>

#include "formats/caffe/schema/net.pb-c.h"

static const char *choose_boundary_value(sl_random *random)
{
    static const char *const numbers[] = {
        "0",     "1",          "2",          "3",           "4",          "7",
        "-1",    "-2",         "-5",         "33",          "1000",       "46341",
        "65536", "1073741824", "2147483647", "-2147483648", "4294967295", "9223372036854775807",
        "0.5",   "1e-30",      "1e30",       "inf",         "nan"};
    return numbers[sl_random_next_below(random, SL_COUNT(numbers))];
}

/* Returns the offset of the first of `characters` after a random offset, or the text size. */
static size_t find_from_random_offset(const sl_buffer *text, const char *characters, sl_random *random)
{
    size_t start = sl_random_next_below(random, text->size + 1);
    return start + strcspn((const char *)text->data + start, characters);
}

void fuzz_mutate_number(sl_buffer *text, sl_random *random)
{
    size_t offset = find_from_random_offset(text, "0123456789", random);
    fuzz_splice(text, offset, strspn((const char *)text->data + offset, "0123456789."),
                fuzz_string_to_bytes(choose_boundary_value(random)));
}

/* Returns the type of the layer's nested message that opens at `brace_offset`, or NULL. */
static const ProtobufCMessageDescriptor *find_message_type(const sl_buffer *text, size_t brace_offset)
{
    const ProtobufCMessageDescriptor *layer = &caffe__layer_parameter__descriptor;
    for (const ProtobufCFieldDescriptor *field = layer->fields; field < layer->fields + layer->n_fields;
         field++) {
        size_t length = strlen(field->name);
        if (field->type == PROTOBUF_C_TYPE_MESSAGE && brace_offset > length &&
            memcmp(text->data + brace_offset - length - 1, field->name, length) == 0 &&
            strchr(field->name, '_'))
            return field->descriptor;
    }
    return nullptr;
}

static void write_random_field(sl_buffer *out, const ProtobufCMessageDescriptor *type, sl_random *random)
{
    if (!type->n_fields)
        return;
    const ProtobufCFieldDescriptor *field = &type->fields[sl_random_next_below(random, type->n_fields)];
    bool is_message = field->type == PROTOBUF_C_TYPE_MESSAGE;
    const char *value = is_message                              ? "{"
                        : field->type == PROTOBUF_C_TYPE_STRING ? "'xavier'"
                                                                : choose_boundary_value(random);
    if (field->type == PROTOBUF_C_TYPE_BOOL || field->type == PROTOBUF_C_TYPE_ENUM)
        value = (const char *[]){"0", "1", "2"}[sl_random_next_below(random, 3)];
    REQUIRE_OK(sl_buffer_printf(out, &fuzz_error, " %s: %s ", field->name, value));
    if (is_message) {
        write_random_field(out, field->descriptor, random);
        fuzz_append(out, "}", 1);
    }
}

void fuzz_mutate_layer(sl_buffer *text, sl_random *random)
{
    size_t brace_offset = find_from_random_offset(text, "{", random);
    const ProtobufCMessageDescriptor *type =
        brace_offset < text->size ? find_message_type(text, brace_offset) : nullptr;
    if (!type) {
        fuzz_mutate_number(text, random);
        return;
    }
    sl_buffer field = {0};
    write_random_field(&field, type, random);
    fuzz_splice(text, brace_offset + 1, 0, sl_buffer_get_bytes(&field));
    sl_buffer_free(&field);
}
