#include "formats/caffe/document.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/files.h"
#include "common/base/string_utils.h"
#include "formats/caffe/text/parser.h"
#include "formats/caffe/upgrade.h"
#include "formats/caffe/wire.h"

enum { MAX_TEXT_BYTES = 16 * 1000 * 1000 };

static sl_status parse_document(const char *name, sl_bytes bytes, sl_proto_encoding encoding,
                                const sl_message_type *type, sl_document **document, sl_error *err)
{
    size_t name_size = strlen(name) + 1;
    sl_document *parsed = calloc(1, sizeof *parsed + name_size);
    if (!parsed)
        return sl_fail_memory(err);
    parsed->path = memcpy(parsed + 1, name, name_size);
    sl_status status = encoding == SL_PROTO_TEXT ? sl_text_format_parse(parsed, bytes, type, err)
                                                 : sl_wire_parse(parsed, bytes, type, err);
    if (status == SL_OK)
        status = sl_upgrade_document(parsed, encoding, err);
    if (status == SL_OK)
        *document = parsed;
    else
        sl_document_close(parsed);
    return status;
}

static sl_status read_document(const char *path, sl_proto_encoding encoding, const sl_message_type *type,
                               sl_document **document, sl_error *err)
{
    sl_buffer content = {0};
    sl_status status =
        sl_read_file(path, encoding == SL_PROTO_TEXT ? MAX_TEXT_BYTES : SL_WIRE_MAX_BYTES, &content, err);
    if (status == SL_OK)
        status = parse_document(path, sl_buffer_get_bytes(&content), encoding, type, document, err);
    sl_buffer_free(&content);
    return status;
}

sl_status sl_document_read_text(const char *path, const ProtobufCMessageDescriptor *type,
                                sl_document **document, sl_error *err)
{
    return read_document(path, SL_PROTO_TEXT, type, document, err);
}

sl_status sl_document_parse_text(const char *name, sl_bytes text, const ProtobufCMessageDescriptor *type,
                                 sl_document **document, sl_error *err)
{
    if (text.size > MAX_TEXT_BYTES)
        return sl_fail(err, SL_INVALID, "%s: the text is past the limit of %s; check that it is a prototxt",
                       name, sl_format_size(MAX_TEXT_BYTES).text);
    return parse_document(name, text, SL_PROTO_TEXT, type, document, err);
}

sl_status sl_document_read_binary(const char *path, const ProtobufCMessageDescriptor *type,
                                  sl_document **document, sl_error *err)
{
    return read_document(path, SL_PROTO_BINARY, type, document, err);
}

void sl_document_close(sl_document *document)
{
    if (!document)
        return;
    sl_arena_free(&document->arena);
    free(document->source_map);
    free(document);
}

void *sl_document_get_root(const sl_document *document)
{
    return document->root;
}

const char *sl_document_get_path(const sl_document *document)
{
    return document->path;
}

sl_source_location sl_document_get_location(const sl_document *document, const void *message,
                                            const char *field)
{
    return sl_reflection_format_position(document, sl_reflection_find_position(document, message, field));
}

sl_status sl_message_write(const char *path, const ProtobufCMessage *message, sl_error *err)
{
    size_t size = protobuf_c_message_get_packed_size(message);
    if (size > SL_WIRE_MAX_BYTES)
        return sl_fail(err, SL_INVALID, "%s: at %s it would exceed Caffe's limit of 2 GiB; use a smaller net",
                       path, sl_format_size(size).text);
    uint8_t *packed = malloc(size + 1);
    if (!packed)
        return sl_fail_memory(err);
    sl_status status = sl_write_file(path, (sl_bytes){packed, protobuf_c_message_pack(message, packed)}, err);
    free(packed);
    return status;
}
