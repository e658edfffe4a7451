#include "tests/unit/formats/caffe/prototxt.h"

#include <stdio.h>
#include <string.h>

#include "tests/support/test.h"

static sl_document *current;

sl_status prototxt_parse(const ProtobufCMessageDescriptor *type, const char *text)
{
    sl_document_close(current);
    current = nullptr;
    sl_bytes bytes = {(const uint8_t *)text, strlen(text)};
    return sl_document_parse_text("test.prototxt", bytes, type, &current, &err);
}

const sl_document *prototxt_get_document(void)
{
    return current;
}

Caffe__NetParameter *prototxt_parse_net(const char *text)
{
    CHECK_OK(prototxt_parse(PROTOTXT_NET, text));
    return sl_document_get_root(current);
}

Caffe__SolverParameter *prototxt_parse_solver(const char *text)
{
    CHECK_OK(prototxt_parse(PROTOTXT_SOLVER, text));
    return sl_document_get_root(current);
}

const char *prototxt_serialize_hex(const void *message)
{
    size_t size = protobuf_c_message_get_packed_size(message);
    uint8_t *bytes = test_alloc(size + 1, 1);
    char *hex = test_alloc(2 * size + 1, 1);
    protobuf_c_message_pack(message, bytes);
    for (size_t i = 0; i < size; i++)
        snprintf(hex + 2 * i, 3, "%02x", bytes[i]);
    return hex;
}
