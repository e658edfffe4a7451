/* Arena offsets: live tensors never overlap, and the memory of dead ones is reused. */
#include "train/passes/memory_planner.h"

#include "common/base/random.h"
#include "tests/unit/train/ir/graph_fixture.h"

enum { SEED_COUNT = 200, RANDOM_OP_COUNT = 40, LINE_VALUES = SL_ARENA_ALIGNMENT / sizeof(float) };

typedef struct memory_plan {
    size_t *offsets, arena_size;
} memory_plan;

static memory_plan plan_memory(const sl_graph *graph, bool reuse)
{
    memory_plan plan = {.offsets = test_alloc(graph->tensor_count, sizeof *plan.offsets)};
    CHECK_OK(sl_plan_memory(graph, reuse, plan.offsets, &plan.arena_size, &err));
    return plan;
}

/* Half of the operands are recent tensors, so that lifetimes are both short and long. */
static sl_tensor choose_operand(const sl_graph *graph, sl_random *random)
{
    size_t count = graph->tensor_count - 1;
    return (sl_tensor)(count - sl_random_next_below(
                                   random, sl_random_next_below(random, 2) ? count : SL_MIN(count, 3)));
}

static sl_tensor emit_random_op(sl_graph *graph, sl_random *random)
{
    sl_tensor a = choose_operand(graph, random), b = choose_operand(graph, random);
    size_t a_count = sl_graph_get_element_count(graph, a), b_count = sl_graph_get_element_count(graph, b);
    sl_rows rows = {1, a_count, 1, .index_count = 1 + sl_random_next_below(random, a_count)};
    switch (sl_random_next_below(random, 4)) {
    case 0:
        return sl_emit_add(graph, a, a_count == b_count ? b : a);
    case 1:
        return sl_emit_concat(graph, 1, (sl_concat_part[]){{a, a_count}, {b, b_count}}, 2);
    case 2:
        return sl_graph_emit(graph, (sl_op){SL_OP_TOP_K, {a}, {SL_NEW_TENSOR, SL_NEW_TENSOR}, .rows = rows});
    default:
        return sl_emit_function(graph, a, SL_TANH);
    }
}

static sl_graph generate_graph(uint64_t seed)
{
    sl_graph graph = {};
    sl_random random = {.key = sl_random_hash(3, seed)};
    test_add_input(&graph, 1 + sl_random_next_below(&random, 200));
    test_add_parameter(&graph, 1 + sl_random_next_below(&random, 200));
    while (graph.op_count < RANDOM_OP_COUNT) {
        sl_tensor output = emit_random_op(&graph, &random);
        graph.tensors[output].kept = sl_random_next_below(&random, 12) == 0;
    }
    return graph;
}

/* The indices of the first and last op during which a tensor must hold its values. */
typedef struct live_range {
    size_t first, last;
} live_range;

static live_range find_live_range(const sl_graph *graph, sl_tensor tensor)
{
    live_range range = {};
    for (size_t i = 0; i < graph->op_count; i++) {
        for (int j = 0; j < SL_OP_INPUTS; j++)
            if (graph->ops[i].in[j] == tensor)
                range.last = i;
        for (int j = 0; j < SL_OP_OUTPUTS; j++)
            if (graph->ops[i].out[j] == tensor)
                range = (live_range){i, i};
    }
    if (graph->tensors[tensor].kept)
        range.last = graph->op_count;
    return range;
}

static size_t get_arena_size(const sl_graph *graph, sl_tensor tensor)
{
    const sl_tensor_info *info = &graph->tensors[tensor];
    return info->memory ? 0 : info->count * sizeof(float);
}

/* Whether tensors a < b may share memory: a is dead before b is written, or b replaces it in place. */
static bool may_alias(const sl_graph *graph, const memory_plan *plan, sl_tensor a, sl_tensor b)
{
    size_t last_use = find_live_range(graph, a).last, definition = find_live_range(graph, b).first;
    const sl_op *op = &graph->ops[definition];
    bool in_place =
        sl_op_traits_table[op->kind].in_place && op->in[0] == a && plan->offsets[a] == plan->offsets[b];
    return last_use < definition || (last_use == definition && in_place);
}

static void check_plan(const sl_graph *graph, const memory_plan *plan, bool reuse, uint64_t seed)
{
    for (sl_tensor b = 1; b < (sl_tensor)graph->tensor_count; b++) {
        size_t end = plan->offsets[b] + get_arena_size(graph, b);
        CHECK(plan->offsets[b] % SL_ARENA_ALIGNMENT == 0 && end <= plan->arena_size);
        for (sl_tensor a = 1; a < b; a++) {
            size_t shared_start = SL_MAX(plan->offsets[a], plan->offsets[b]);
            size_t shared_end = SL_MIN(plan->offsets[a] + get_arena_size(graph, a), end);
            if (shared_start < shared_end && !(reuse && may_alias(graph, plan, a, b)))
                FAIL("seed %d: live tensors %d and %d overlap", (int)seed, a, b);
        }
    }
}

static size_t compute_peak_live_size(const sl_graph *graph)
{
    size_t live_sizes[RANDOM_OP_COUNT + 1] = {}, peak = 0;
    for (sl_tensor tensor = 1; tensor < (sl_tensor)graph->tensor_count; tensor++) {
        live_range range = find_live_range(graph, tensor);
        for (size_t i = range.first; i <= range.last; i++) {
            live_sizes[i] += SL_ROUND_UP(get_arena_size(graph, tensor), SL_ARENA_ALIGNMENT);
            peak = SL_MAX(peak, live_sizes[i]);
        }
    }
    return peak;
}

TEST(live_tensors_are_aligned_and_never_overlap)
{
    for (uint64_t seed = 0; seed < SEED_COUNT; seed++) {
        sl_graph graph = generate_graph(seed);
        for (int reuse = 0; reuse < 2; reuse++) {
            memory_plan plan = plan_memory(&graph, reuse);
            check_plan(&graph, &plan, reuse, seed);
        }
        sl_graph_free(&graph);
    }
}

TEST(the_arena_is_close_to_the_peak_of_live_memory)
{
    size_t peak_total = 0, reused_total = 0, separate_total = 0;
    for (uint64_t seed = 0; seed < SEED_COUNT; seed++) {
        sl_graph graph = generate_graph(seed);
        peak_total += compute_peak_live_size(&graph);
        reused_total += plan_memory(&graph, true).arena_size;
        separate_total += plan_memory(&graph, false).arena_size;
        sl_graph_free(&graph);
    }
    CHECK(reused_total <= peak_total + peak_total / 20);
    CHECK(2 * reused_total < separate_total);
}

TEST(a_chain_needs_one_buffer_in_place_and_two_otherwise)
{
    for (int in_place = 0; in_place < 2; in_place++) {
        sl_graph graph = {};
        sl_tensor y = test_add_parameter(&graph, LINE_VALUES);
        sl_graph_add_tensor(&graph, 1000); /* Unused, so it takes no memory. */
        for (int i = 0; i < 5; i++)
            y = in_place ? sl_emit_scaled(&graph, y, 2) : sl_emit_repeat(&graph, y, 1);
        CHECK(plan_memory(&graph, true).arena_size == (size_t)(in_place ? 1 : 2) * SL_ARENA_ALIGNMENT);
        CHECK(plan_memory(&graph, false).arena_size == (size_t)5 * SL_ARENA_ALIGNMENT);
        sl_graph_free(&graph);
    }
}

TEST(constants_and_state_survive_until_the_next_run)
{
    for (int is_state = 0; is_state < 2; is_state++) {
        sl_graph graph = {};
        sl_tensor x = test_add_parameter(&graph, LINE_VALUES), temporary = sl_emit_scaled(&graph, x, 2);
        sl_tensor persistent =
            is_state ? sl_graph_add_tensor(&graph, LINE_VALUES) : sl_emit_scaled(&graph, x, 3);
        if (is_state)
            sl_graph_emit(&graph, (sl_op){SL_OP_SAVE_STATE, {x}, {persistent}, .fill.count = LINE_VALUES});
        else
            graph.tensors[persistent].is_constant = graph.tensors[persistent].kept = true;
        sl_tensor later = sl_emit_scaled(&graph, x, 4);
        const size_t *offsets = plan_memory(&graph, true).offsets;
        CHECK(offsets[temporary] == offsets[later] && offsets[persistent] != offsets[later]);
        sl_graph_free(&graph);
    }
}

TEST_MAIN(cmocka_unit_test(live_tensors_are_aligned_and_never_overlap),
          cmocka_unit_test(the_arena_is_close_to_the_peak_of_live_memory),
          cmocka_unit_test(a_chain_needs_one_buffer_in_place_and_two_otherwise),
          cmocka_unit_test(constants_and_state_survive_until_the_next_run))
