/* RNN, LSTM and LSTMUnit, unrolled over axis 0 of a time x streams x ... blob. */
#include "train/layers/registry.h"

enum { MAX_STEPS = 2048, HIDDEN = 0, CELL = 1 };

typedef struct recurrence {
    sl_layer *layer;
    int steps, streams, width;
    int states; /* The hidden one, and for an LSTM the cell. */
    int gates;  /* Values computed for each stream at each step. */
    bool has_static;
    sl_tensor state[2], saved_state[2];
} recurrence;

/* Advances state[] by one time step. `gates` is [streams][input, forget, output, candidate][width], and
 * `flags` has each stream's continuation flag `width` times. */
static void emit_lstm_cell(sl_graph *graph, sl_tensor gates, sl_tensor flags, size_t streams,
                           sl_tensor state[2])
{
    enum { INPUT, FORGET, OUTPUT, CANDIDATE, GATES };
    size_t width = sl_graph_get_element_count(graph, flags) / streams;
    sl_tensor gate[GATES];
    for (size_t i = 0; i < GATES; i++) {
        sl_tensor sums = sl_emit_slice(graph, gates, (sl_slice){streams, GATES * width, i * width, width});
        gate[i] = sl_emit_function(graph, sums, i == CANDIDATE ? SL_TANH : SL_SIGMOID);
    }
    sl_tensor retained = sl_emit_multiply(graph, sl_emit_multiply(graph, state[CELL], flags), gate[FORGET]);
    state[CELL] = sl_emit_add(graph, retained, sl_emit_multiply(graph, gate[INPUT], gate[CANDIDATE]));
    state[HIDDEN] = sl_emit_multiply(graph, gate[OUTPUT], sl_emit_function(graph, state[CELL], SL_TANH));
}

static sl_status check_shape(const sl_layer *layer, size_t bottom, sl_shape expected, sl_error *err)
{
    const sl_shape *shape = &layer->bottoms[bottom].shape;
    if (sl_shape_equal(shape, &expected))
        return SL_OK;
    return sl_layer_fail_invalid(layer, nullptr, "bottom", err, "'%s' is %s; give it the shape %s",
                                 layer->definition->bottom[bottom], sl_shape_format(shape).text,
                                 sl_shape_format(&expected).text);
}

static sl_status read_recurrence(sl_layer *layer, int states, recurrence *r, sl_error *err)
{
    const Caffe__RecurrentParameter *s = layer->settings.recurrent_param;
    const sl_shape *x = &layer->bottoms[0].shape;
    size_t exposed = s->expose_hidden ? states : 0;
    *r = (recurrence){.layer = layer, .states = states, .has_static = layer->bottom_count == 3 + exposed};
    if (layer->top_count != 1 + exposed || layer->bottom_count != 2 + r->has_static + exposed)
        return sl_layer_fail_invalid(
            layer, nullptr, "bottom", err,
            "give it an input, continuation flags and perhaps a static input, and one top; "
            "expose_hidden adds %d of each",
            states);
    if (x->axes < 2)
        return sl_layer_fail_invalid(layer, nullptr, "bottom", err,
                                     "its input is %s; give it the shape steps x streams x ...",
                                     sl_shape_format(x).text);
    r->streams = x->sizes[1];
    SL_TRY(
        sl_layer_read_int(layer, nullptr, "its number of steps", x->sizes[0], 1, MAX_STEPS, &r->steps, err));
    SL_TRY(sl_layer_read_int(layer, s, "num_output", s->num_output, 1, INT32_MAX / 4, &r->width, err));
    r->gates = states > 1 ? 4 * r->width : r->width;
    SL_TRY(sl_layer_check_size(layer, "its gates", &(sl_shape){3, {r->steps, r->streams, r->gates}}, err));
    SL_TRY(check_shape(layer, 1, sl_shape_slice(x, 0, 2), err));
    if (r->has_static && (!layer->bottoms[2].shape.axes || layer->bottoms[2].shape.sizes[0] != r->streams))
        return sl_layer_fail_invalid(layer, nullptr, "bottom", err,
                                     "its static input is %s; give it one row for each of the %d streams",
                                     sl_shape_format(&layer->bottoms[2].shape).text, r->streams);
    if (s->debug_info)
        sl_layer_warn(layer, s, "debug_info", "debug_info has no effect");
    return SL_OK;
}

/* Builds a matmul op for `rows` rows of `x`, with new weights of `outputs` rows and, if `biased`, a bias. */
static sl_status make_linear_op(const recurrence *r, sl_tensor x, int rows, int outputs, bool biased,
                                sl_op *op, sl_error *err)
{
    sl_layer *layer = r->layer;
    const Caffe__RecurrentParameter *s = layer->settings.recurrent_param;
    SL_TRY(sl_graph_check(layer->graph, err));
    int inputs = (int)(sl_graph_get_element_count(layer->graph, x) / rows);
    *op = (sl_op){.kind = SL_OP_MATMUL, .in = {x}, .matmul = {rows, outputs, inputs, .transpose_b = true}};
    sl_parameter_request weights = {.shape = {2, {outputs, inputs}}, .filler = s->weight_filler};
    sl_parameter_request bias = {.shape = {1, {outputs}}, .filler = s->bias_filler};
    SL_TRY(layer->host->add_parameter(layer, weights, &op->in[1], err));
    return biased ? layer->host->add_parameter(layer, bias, &op->in[2], err) : SL_OK;
}

/* The input projection of the gates, for all steps at once. */
static sl_status emit_input_gates(const recurrence *r, sl_tensor *gates, sl_error *err)
{
    sl_graph *graph = r->layer->graph;
    sl_op op;
    SL_TRY(make_linear_op(r, sl_layer_get_nchw_bottom(r->layer, 0), r->steps * r->streams, r->gates, true,
                          &op, err));
    *gates = sl_graph_emit(graph, op);
    if (r->has_static) {
        SL_TRY(
            make_linear_op(r, sl_layer_get_nchw_bottom(r->layer, 2), r->streams, r->gates, false, &op, err));
        *gates = sl_emit_bias(graph, *gates, sl_graph_emit(graph, op));
    }
    return SL_OK;
}

/* As in Caffe, backpropagation is truncated at the ends of a pass, even where the state is exposed. */
static sl_status load_state(recurrence *r, sl_error *err)
{
    sl_layer *layer = r->layer;
    sl_shape shape = {3, {1, r->streams, r->width}};
    for (int i = 0; i < r->states; i++) {
        size_t bottom = 2 + r->has_static + i;
        float *zeros;
        if (bottom < layer->bottom_count)
            SL_TRY(check_shape(layer, bottom, shape, err));
        else
            SL_TRY(layer->host->add_constant(layer, sl_shape_count_elements(&shape), &r->saved_state[i],
                                             &zeros, err));
        r->state[i] = sl_emit_detach(layer->graph, bottom < layer->bottom_count
                                                       ? sl_layer_get_nchw_bottom(layer, bottom)
                                                       : r->saved_state[i]);
    }
    return SL_OK;
}

static void store_state(const recurrence *r)
{
    sl_graph *graph = r->layer->graph;
    sl_shape shape = {3, {1, r->streams, r->width}};
    for (int i = 0; i < r->states; i++) {
        sl_op save_op = {.kind = SL_OP_SAVE_STATE,
                         .in = {r->state[i]},
                         .out = {r->saved_state[i]},
                         .fill.count = sl_shape_count_elements(&shape)};
        if (r->layer->top_count > 1)
            r->layer->tops[1 + i] = (sl_view){sl_emit_detach(graph, r->state[i]), shape, false};
        else
            sl_graph_emit(graph, save_op);
    }
}

static sl_tensor slice_time_step(const recurrence *r, sl_tensor all, int step)
{
    size_t total = sl_graph_get_element_count(r->layer->graph, all), length = total / r->steps;
    return sl_emit_slice(r->layer->graph, all, (sl_slice){1, total, step * length, length});
}

/* Makes the first top the hidden states of all steps. */
static sl_status unroll_recurrence(sl_layer *layer, int states, recurrence *r, sl_error *err)
{
    sl_graph *graph = layer->graph;
    sl_tensor input_gates;
    sl_op recurrent_op;
    sl_concat_part *hidden;
    SL_TRY(read_recurrence(layer, states, r, err));
    SL_TRY(emit_input_gates(r, &input_gates, err));
    SL_TRY(load_state(r, err));
    SL_TRY(make_linear_op(r, r->state[HIDDEN], r->streams, r->gates, false, &recurrent_op, err));
    SL_LAYER_ALLOC(layer, hidden, r->steps, err);
    sl_tensor all_flags = sl_emit_repeat(graph, sl_emit_detach(graph, layer->bottoms[1].tensor), r->width);
    for (int step = 0; step < r->steps; step++) {
        sl_tensor flags = slice_time_step(r, all_flags, step);
        recurrent_op.in[0] = sl_emit_multiply(graph, r->state[HIDDEN], flags);
        sl_tensor gates = sl_graph_emit(graph, recurrent_op);
        gates = sl_emit_add(graph, gates, slice_time_step(r, input_gates, step));
        if (states > 1)
            emit_lstm_cell(graph, gates, flags, r->streams, r->state);
        else
            r->state[HIDDEN] = sl_emit_function(graph, gates, SL_TANH);
        hidden[step] = (sl_concat_part){r->state[HIDDEN], (size_t)r->streams * r->width};
    }
    store_state(r);
    layer->tops[0] =
        (sl_view){sl_emit_concat(graph, 1, hidden, r->steps), {3, {r->steps, r->streams, r->width}}, false};
    return SL_OK;
}

sl_status sl_lower_lstm(sl_layer *layer, sl_error *err)
{
    recurrence r;
    return unroll_recurrence(layer, 2, &r, err);
}

sl_status sl_lower_rnn(sl_layer *layer, sl_error *err)
{
    recurrence r;
    sl_op output;
    SL_TRY(unroll_recurrence(layer, 1, &r, err));
    SL_TRY(make_linear_op(&r, layer->tops[0].tensor, r.steps * r.streams, r.width, true, &output, err));
    layer->tops[0].tensor = sl_emit_function(layer->graph, sl_graph_emit(layer->graph, output), SL_TANH);
    return SL_OK;
}

sl_status sl_lower_lstm_unit(sl_layer *layer, sl_error *err)
{
    sl_graph *graph = layer->graph;
    sl_shape cell = layer->bottoms[0].shape;
    if (cell.axes != 3 || cell.sizes[0] != 1 || cell.sizes[2] > INT32_MAX / 4)
        return sl_layer_fail_invalid(layer, nullptr, "bottom", err,
                                     "its cell state is %s; give it the shape 1 x streams x width",
                                     sl_shape_format(&cell).text);
    SL_TRY(check_shape(layer, 1, (sl_shape){3, {1, cell.sizes[1], 4 * cell.sizes[2]}}, err));
    SL_TRY(check_shape(layer, 2, sl_shape_slice(&cell, 0, 2), err));
    sl_tensor flags = sl_emit_repeat(graph, sl_emit_detach(graph, layer->bottoms[2].tensor), cell.sizes[2]);
    sl_tensor state[] = {[CELL] = sl_layer_get_nchw_bottom(layer, 0)};
    emit_lstm_cell(graph, sl_layer_get_nchw_bottom(layer, 1), flags, cell.sizes[1], state);
    layer->tops[0] = (sl_view){state[CELL], cell, false};
    layer->tops[1] = (sl_view){state[HIDDEN], cell, false};
    return SL_OK;
}
