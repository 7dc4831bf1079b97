"""The whole builder, which takes a batch through its rounds.

To reset it, copy the record as it was built over it, and write the tables again. Its memory may
hold anything.
"""

from relayfab_model.builder import pricer as pricing
from relayfab_model.builder.finisher import (
    Finisher,
    build_finisher,
    offers_tree,
    step_finisher,
    take_tree,
)
from relayfab_model.builder.grower import Grower, build_grower, grow
from relayfab_model.builder.holders import (
    Holders,
    build_holders,
    has_holder,
    is_unknown,
    look_up,
    step_holders,
)
from relayfab_model.builder.load_counter import LoadCounter, count_copy, next_row, step_counter
from relayfab_model.builder.priced_links import sort_links, take_link
from relayfab_model.builder.pricer import Pricer, step_pricer
from relayfab_model.builder.tables import Tables, build_tables, write_table
from relayfab_model.kernel.jit import hot, step
from relayfab_model.kernel.record import Record
from relayfab_model.relay.parts.header import clear
from relayfab_model.relay.parts.ram import Ram, RamPlan
from relayfab_model.spec import prices
from relayfab_model.spec.rounds import MAX_ROUNDS, round_of
from relayfab_model.spec.tree_builder import BuilderParameters, Fault

_IDLE, _HELD, _REFUSED, _PRICE, _PLAN = range(5)
_UNKNOWN_EXPERT, _BAD_BATCH = int(Fault.UNKNOWN_EXPERT), int(Fault.BAD_BATCH)
_round_of, _next_salt = step(round_of), step(prices.next_salt)


class TreeBuilder(Record):
    """Its ports have their names in the Verilog. A wide one is an address in `Ram.flits`."""

    node: int
    """It must stand throughout a batch."""
    table_valid: int
    table_address: int
    table_data: int
    batch_valid: int
    batch_tokens: int
    batch_rounds: int
    batch_use_step: int
    batch_price_step: int
    batch_depth_slack: int
    token_valid: int
    token_experts: int
    tree_ready: int
    loads_ready: int
    sums_valid: int
    sums_data: int
    sums_last: int

    # The outputs follow from the registers below.
    idle: int
    faults: int
    batch_ready: int
    token_ready: int
    tree_valid: int
    tree_header: int
    tree_replicas: int
    tree_last: int
    loads_valid: int
    loads_data: int
    loads_last: int
    sums_ready: int

    max_tokens: int
    stages: int
    beat: int
    """The cycle within a step. The units below move in its last."""
    tree_is_taken: int
    loads_is_taken: int
    phase: int
    is_writing: int
    tokens: int
    rounds: int
    use_step: int
    depth_slack: int
    taken: int
    started: int
    token_round: int
    """Of the next token to start."""
    holders: Holders
    finisher: Finisher
    counter: LoadCounter
    pricer: Pricer
    grower: Grower
    tables: Tables


def build_tree_builder(builder: TreeBuilder, plan: RamPlan, parameters: BuilderParameters) -> None:
    places = parameters.nodes * parameters.degree
    build_tables(builder.tables, plan, parameters)
    build_holders(builder.holders, plan, parameters.max_pairs)
    build_grower(builder.grower, plan, parameters)
    build_finisher(builder.finisher, plan, parameters)
    builder.pricer.totals, builder.pricer.levels = plan.table(places), builder.grower.links.levels
    builder.counter.counts, builder.max_tokens = plan.words(places), parameters.max_tokens
    builder.tree_header, builder.tree_replicas = builder.finisher.header, builder.finisher.replicas
    builder.stages = parameters.builder_stages
    _drive(builder)


@hot
def _drive(builder: TreeBuilder) -> None:
    finisher, counter = builder.finisher, builder.counter
    builder.idle = builder.phase == _IDLE and not builder.grower.is_grown and not finisher.is_busy
    builder.batch_ready = builder.idle != 0 and not builder.is_writing
    ticks = builder.beat == builder.stages - 1
    is_owed = builder.phase >= _PRICE and builder.taken < builder.tokens
    builder.token_ready = ticks and is_owed and not builder.holders.is_busy
    builder.tree_valid = offers_tree(finisher) and not builder.tree_is_taken
    builder.tree_last = builder.tree_valid != 0 and finisher.number + 1 == builder.tokens
    builder.loads_valid = counter.offers != 0 and not builder.loads_is_taken
    builder.loads_data = next_row(counter, builder.tables)
    builder.loads_last = builder.loads_valid != 0 and counter.left == 1
    builder.sums_ready = ticks and builder.pricer.state == pricing.ADD


@hot
def _price(builder: TreeBuilder, rounds_done: int, salt: int) -> None:
    pricer = builder.pricer
    builder.phase, pricer.state, pricer.rounds_done, pricer.salt = (
        _PRICE,
        pricing.BEGIN,
        rounds_done,
        salt,
    )


@hot
def _hold_batch(builder: TreeBuilder) -> None:
    if builder.batch_tokens > builder.max_tokens or not 1 <= builder.batch_rounds <= MAX_ROUNDS:
        builder.phase = _REFUSED
        return
    builder.tokens, builder.rounds = builder.batch_tokens, builder.batch_rounds
    builder.use_step, builder.depth_slack = builder.batch_use_step, builder.batch_depth_slack
    builder.pricer.price_step = builder.batch_price_step
    builder.taken = builder.started = builder.token_round = 0
    builder.phase = _HELD


@hot
def _begin(builder: TreeBuilder) -> None:
    if builder.phase == _HELD:
        _price(builder, 0, builder.tables.salt)
    else:
        builder.phase, builder.faults = _IDLE, builder.faults | _BAD_BATCH


@hot
def _step_batch(builder: TreeBuilder, ram: Ram, tree_ready: int, loads_ready: int) -> None:
    holders, grower, finisher = builder.holders, builder.grower, builder.finisher
    counter, pricer, tables, words = builder.counter, builder.pricer, builder.tables, ram.tables
    is_between = builder.phase == _PLAN and not grower.left
    is_allowed = builder.started < builder.tokens and builder.token_round == pricer.rounds_done
    hands_over = grower.is_grown != 0 and not grower.left and not finisher.is_busy
    is_free = hands_over or not grower.is_grown
    starts = is_between and is_allowed and is_free and has_holder(holders, tables.slots)
    ends = is_between and not is_allowed
    goes_on = ends and pricer.rounds_done + 1 < builder.rounds
    if is_unknown(holders, tables.slots):
        builder.faults |= _UNKNOWN_EXPERT

    if pricer.state != pricing.IDLE:
        row = builder.sums_data if builder.sums_valid else -1
        step_pricer(pricer, tables, ram, row, builder.sums_last, counter.left)
    elif builder.phase == _PRICE:
        builder.phase = _PLAN
        clear(ram.flits, counter.counts, tables.nodes * tables.degree)
        if not pricer.rounds_done:
            sort_links(grower.links, tables, words)
    step_counter(counter, tables, goes_on, loads_ready)
    step_finisher(finisher, tree_ready, builder.tokens)
    grower.left = max(0, grower.left - 1)
    step_holders(holders, starts)
    if hands_over:
        builder.faults |= take_tree(finisher, grower, tables, ram, builder.node)
        grower.is_grown = 0
    if starts:
        grow(grower, tables, words, holders, builder.depth_slack)
        for branch in range(grower.branch_count):
            place = int(words[grower.branches + branch])
            take_link(grower.links, words, place, builder.use_step)
            count_copy(counter, ram, place)
        builder.started += 1
        builder.token_round = _round_of(builder.started, builder.tokens, builder.rounds)
    if builder.token_valid and builder.token_ready:
        look_up(holders, tables, ram, builder.token_experts)
        builder.taken += 1

    if goes_on:
        _price(builder, pricer.rounds_done + 1, _next_salt(pricer.salt))
    elif ends:
        builder.phase = _IDLE


@hot
def _step_cycle(builder: TreeBuilder, ram: Ram) -> None:
    """With stages, a beat can leave in any cycle, and its unit learns of that at the next tick."""
    tree_ready, loads_ready = builder.tree_ready, builder.loads_ready
    if builder.stages > 1:
        builder.beat = 0 if builder.beat == builder.stages - 1 else builder.beat + 1
        tree_ready, loads_ready = builder.tree_is_taken, builder.loads_is_taken
        if not builder.beat:
            builder.tree_is_taken = builder.loads_is_taken = 0
        builder.tree_is_taken |= builder.tree_valid != 0 and builder.tree_ready != 0
        builder.loads_is_taken |= builder.loads_valid != 0 and builder.loads_ready != 0
    if builder.beat:
        return
    if _HELD <= builder.phase <= _REFUSED:
        _begin(builder)
    else:
        _step_batch(builder, ram, tree_ready, loads_ready)


@step
def step_tree_builder(builder: TreeBuilder, ram: Ram) -> None:
    if not builder.idle:
        _step_cycle(builder, ram)
    elif builder.batch_valid and builder.batch_ready:
        _hold_batch(builder)
        if builder.stages == 1:
            _begin(builder)
    elif not (builder.table_valid or builder.is_writing):
        return
    builder.is_writing = builder.table_valid
    if builder.table_valid:
        write_table(builder.tables, ram.tables, builder.table_address, builder.table_data)
        builder.faults = 0
    _drive(builder)
