/* Upgrades legacy (V0, V1) nets and solvers to the current schema, as Caffe does on loading them. */
#ifndef SL_CAFFE_UPGRADE_H
#define SL_CAFFE_UPGRADE_H

#include "formats/caffe/message/reflection.h"

/* A text file defines a net, so all of it must be valid. A binary file is read for its weights, so its
 * invalid parts are dropped. */
typedef enum sl_proto_encoding { SL_PROTO_TEXT, SL_PROTO_BINARY } sl_proto_encoding;

/* Upgrades the root in place, keeping source positions. Other message types are unchanged. */
sl_status sl_upgrade_document(sl_document *document, sl_proto_encoding encoding, sl_error *err);

#endif
