/* Inline prototxts for tests. Error messages call the text "test.prototxt". */
#ifndef SL_TESTS_CAFFE_PROTOTXT_H
#define SL_TESTS_CAFFE_PROTOTXT_H

#include "formats/caffe/document.h"
#include "formats/caffe/schema/solver.pb-c.h"

#define PROTOTXT_NET (&caffe__net_parameter__descriptor)
#define PROTOTXT_SOLVER (&caffe__solver_parameter__descriptor)

/* Each call closes the previous call's document. */
sl_status prototxt_parse(const ProtobufCMessageDescriptor *type, const char *text);
const sl_document *prototxt_get_document(void);

/* These fail the test if `text` does not parse. */
Caffe__NetParameter *prototxt_parse_net(const char *text);
Caffe__SolverParameter *prototxt_parse_solver(const char *text);

/* The wire format as hex digits, to compare whole messages. */
const char *prototxt_serialize_hex(const void *message);

#endif
