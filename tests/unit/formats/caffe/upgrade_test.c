#include "tests/support/test.h"
#include "tests/unit/formats/caffe/prototxt.h"

static void check_upgrade(const ProtobufCMessageDescriptor *type, const char *legacy, const char *current)
{
    CHECK_OK(prototxt_parse(type, legacy));
    const char *upgraded = prototxt_serialize_hex(sl_document_get_root(prototxt_get_document()));
    CHECK_OK(prototxt_parse(type, current));
    assert_string_equal(upgraded, prototxt_serialize_hex(sl_document_get_root(prototxt_get_document())));
}

TEST(v1_layers_are_upgraded)
{
    check_upgrade(
        PROTOTXT_NET,
        "layers { name: 'c' type: CONVOLUTION bottom: 'x' top: 'y' loss_weight: 2 include { phase: TEST }"
        "  param: 'w' blob_share_mode: PERMISSIVE blobs_lr: [1, 2] weight_decay: [3, 4, 5]"
        "  convolution_param { num_output: 7 } }"
        "layers { type: SOFTMAX_LOSS } layers { type: DECONVOLUTION }",
        "layer { name: 'c' type: 'Convolution' bottom: 'x' top: 'y' loss_weight: 2 include { phase: TEST }"
        "  param { name: 'w' share_mode: PERMISSIVE lr_mult: 1 decay_mult: 3 }"
        "  param { lr_mult: 2 decay_mult: 4 } param { decay_mult: 5 }"
        "  convolution_param { num_output: 7 } }"
        "layer { type: 'SoftmaxWithLoss' } layer { type: 'Deconvolution' }");
}

TEST(legacy_data_fields_move_to_transform_param)
{
    check_upgrade(
        PROTOTXT_NET,
        "layers { type: DATA data_param { source: 's' scale: 2 mean_file: 'm' crop_size: 3 mirror: true } }"
        "layers { image_data_param { scale: 4 } transform_param { mirror: true } }",
        "layer { type: 'Data' data_param { source: 's' }"
        "  transform_param { scale: 2 mean_file: 'm' crop_size: 3 mirror: true } }"
        "layer { image_data_param { } transform_param { scale: 4 mirror: true } }");
}

TEST(net_inputs_become_a_leading_layer)
{
    const char *current = "layer { name: 'input' type: 'Input' top: ['a', 'b']"
                          "  input_param { shape { dim: [1, 2, 3, 4] } shape { dim: [5, 6, 7, 8] } } }"
                          "layer { type: 'ReLU' }";
    check_upgrade(PROTOTXT_NET, "layers { type: RELU } input: ['a', 'b'] input_dim: [1, 2, 3, 4, 5, 6, 7, 8]",
                  current);
    check_upgrade(PROTOTXT_NET,
                  "input: 'a' input_shape { dim: [1, 2, 3, 4] } input: 'b' input_shape { dim: [5, 6, 7, 8] }"
                  "layer { type: 'ReLU' }",
                  current);
}

TEST(solvers_and_the_nets_inside_them_are_upgraded)
{
    check_upgrade(
        PROTOTXT_SOLVER,
        "solver_type: ADAGRAD net_param { layers { type: TANH } } test_net_param { layers { type: LRN } }",
        "type: 'AdaGrad' net_param { layer { type: 'TanH' } } test_net_param { layer { type: 'LRN' } }");
}

TEST(upgrading_preserves_source_locations)
{
    const Caffe__NetParameter *net =
        prototxt_parse_net("input: 'x'\ninput_dim: [1, 1, 1, 1]\nlayers {\n type: DATA\n"
                           " data_param {\n  crop_size: 3 }\n top: 'y' }");
    const sl_document *document = prototxt_get_document();
    const Caffe__LayerParameter *data = net->layer[1];
    assert_string_equal(sl_document_get_location(document, net->layer[0]->input_param, "shape").text,
                        "test.prototxt:2:1");
    assert_string_equal(sl_document_get_location(document, data, nullptr).text, "test.prototxt:3:1");
    assert_string_equal(sl_document_get_location(document, data, "type").text, "test.prototxt:4:2");
    assert_string_equal(sl_document_get_location(document, data->transform_param, "crop_size").text,
                        "test.prototxt:6:3");
    assert_string_equal(sl_document_get_location(document, data, "top").text, "test.prototxt:7:2");
}

TEST(conflicting_syntaxes_are_rejected)
{
    CHECK_FAILS(prototxt_parse(PROTOTXT_NET, "layer { }\nlayers { }"), SL_INVALID, "2:1: the old 'layers'");
    CHECK_FAILS(prototxt_parse(PROTOTXT_NET, "input: 'a' input_dim: [1, 2, 3]"), SL_INVALID,
                "four input_dim");
    CHECK_FAILS(prototxt_parse(PROTOTXT_NET, "input_shape { }"), SL_INVALID, "0 'input'");
    CHECK_FAILS(prototxt_parse(PROTOTXT_NET, "layers { layer { name: 'a' } }"), SL_UNSUPPORTED,
                "upgrade_net_proto_text");
    CHECK_FAILS(prototxt_parse(PROTOTXT_SOLVER, "type: 'SGD' solver_type: SGD"), SL_INVALID, "remove one");
}

TEST_MAIN(cmocka_unit_test(v1_layers_are_upgraded),
          cmocka_unit_test(legacy_data_fields_move_to_transform_param),
          cmocka_unit_test(net_inputs_become_a_leading_layer),
          cmocka_unit_test(solvers_and_the_nets_inside_them_are_upgraded),
          cmocka_unit_test(upgrading_preserves_source_locations),
          cmocka_unit_test(conflicting_syntaxes_are_rejected))
