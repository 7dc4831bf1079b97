/* The driver of a relayfab node and its DMA, in C99, for a little-endian host.
 *
 * It allocates nothing and never waits: a call that is too early returns RELAYFAB_AGAIN. Calls on
 * one node must not overlap. Addresses of 64 bits are those that the node's AXI4 masters use. */
#ifndef RELAYFAB_DRIVER_H
#define RELAYFAB_DRIVER_H

#include <stddef.h>
#include <stdint.h>

#include "relayfab_node.h"

#ifdef __cplusplus
extern "C" {
#endif

#define RELAYFAB_DRIVER_VERSION 1u

typedef enum {
    RELAYFAB_OK,
    RELAYFAB_AGAIN,
    RELAYFAB_FAULT,
    RELAYFAB_NOT_A_NODE,
    RELAYFAB_WRONG_VERSION,
    RELAYFAB_WRONG_NODE,
    RELAYFAB_REFUSED,
    RELAYFAB_BAD_SIZE,
    RELAYFAB_BAD_ADDRESS,
    RELAYFAB_SAME_EPOCH,
    RELAYFAB_DRAIN_TIMED_OUT,
    RELAYFAB_NO_TABLES,
    RELAYFAB_NOT_STARTED,
    RELAYFAB_UNFINISHED,
    RELAYFAB_RING_FULL,
    RELAYFAB_TAG_BUSY,
    RELAYFAB_OUT_OF_TURN,
    RELAYFAB_REPEATED
} relayfab_status;

const char *relayfab_status_text(relayfab_status status);

/* ---- The node. */

typedef struct {
    void *context;
    uint32_t (*read)(void *context, uint32_t offset);
    /* Returns 0, or anything else for SLVERR. A host that cannot see the response returns 0. */
    int (*write)(void *context, uint32_t offset, uint32_t word);
    /* Orders all earlier accesses to memory and registers before all later ones. */
    void (*barrier)(void *context);
} relayfab_bus;

#define RELAYFAB_RING_BYTES(entries) ((entries) * RELAYFAB_DESCRIPTOR_STRIDE_WORDS * 4u)
#define RELAYFAB_COMPLETIONS_BYTES (RELAYFAB_COMPLETIONS * 4u)

/* Memory that is coherent with the node, as the processor and as the node address it. */
typedef struct {
    volatile uint32_t *descriptors, *completions;
    uint64_t descriptors_address, completions_address;
    uint32_t entries; /* A power of two. A batch takes two, and one for each local expert. */
    uint32_t notify;  /* 1 raises irq until every completion has been polled. */
} relayfab_rings;

/* The driver's own. */
typedef struct {
    relayfab_bus bus;
    relayfab_rings rings;
    uint32_t started, abandoned, group_nodes, link_cycles, submitted, taken, polled, next_tag;
    struct relayfab_tag {
        uint32_t busy, received, combined, tokens, experts, output_flits, peak;
        uint32_t posted[(1u << RELAYFAB_OUTPUT_EXPERT_BITS) / 32u];
    } tags[1u << RELAYFAB_DESCRIPTOR_TAG_BITS];
} relayfab_node;

/* Call it first. It checks that this is the node that relayfab_node.h describes. */
relayfab_status relayfab_probe(relayfab_node *node, const relayfab_bus *bus);

/* A write of relayfab_treebuilder_tables.json. */
typedef struct {
    uint32_t address, word;
} relayfab_word;

/* The group's writes and then the node's own, after each stop or change. A new placement can be
 * loaded once every batch has been received. */
relayfab_status relayfab_load_tables(relayfab_node *node, const relayfab_word *words, size_t count);

/* In cycles of clk. */
typedef struct {
    uint32_t fibre;    /* The longest link's latency, with its transceivers. */
    uint32_t switches; /* How long an optical switch takes to move. */
    uint32_t skew;     /* The most by which one node gets a change, or proceed, after another. */
    uint32_t drain;    /* How long a change may wait for relayfab_proceed. */
} relayfab_timing;

/* Sets the optical controller's time-outs, and how early a combine starts. */
relayfab_status relayfab_set_timing(relayfab_node *node, const relayfab_timing *timing);

/* OK once the node runs with all its links up. */
relayfab_status relayfab_ready(relayfab_node *node);

/* ---- Bring-up by software, which a node refuses once it has had a change. */

#define RELAYFAB_UNUSED_PORT 0xFFu

/* `logical` has each physical port's number in the topology. The node must be stopped. */
relayfab_status relayfab_run(relayfab_node *node, uint32_t number, uint32_t epoch,
                             const uint8_t logical[RELAYFAB_NODE_LINK_COUNT]);
relayfab_status relayfab_stop(relayfab_node *node);

/* ---- Bring-up by the optical controller. */

/* A row of relayfab_ocs_tables.json. */
typedef struct {
    uint32_t address, logical, position, port, switch_number, more;
} relayfab_neighbour;

/* Once after reset, and when a spare takes a position. */
relayfab_status relayfab_load_neighbours(relayfab_node *node, const relayfab_neighbour *rows,
                                         size_t count);

typedef struct {
    uint32_t position, level;
    uint32_t ports; /* A mask of the physical ports to bring up. */
    uint32_t epoch; /* The same on all the group, and not one in use. After reset, 0 is in use. */
    uint32_t spare, abort, settle;
} relayfab_layout;

/* Unless it is to abort, a running node first drains, and then needs relayfab_proceed. */
relayfab_status relayfab_change(relayfab_node *node, const relayfab_layout *layout);
/* OK once the node has no batch under way. */
relayfab_status relayfab_drained(relayfab_node *node);
/* When every node in the change has drained. */
relayfab_status relayfab_proceed(relayfab_node *node);

/* ---- The DMA. The nodes of a group must all start it anew, or none. */

/* Once the node is ready. It first stops the DMA, and so may return AGAIN. */
relayfab_status relayfab_start_dma(relayfab_node *node, const relayfab_rings *rings);
/* Clears the DMA's fault. OK once no AXI burst is under way, so that its memory may be freed. */
relayfab_status relayfab_stop_dma(relayfab_node *node);

typedef struct {
    /* The same on every node of the group. */
    uint32_t nodes, rounds, format;
    uint32_t source_rows;               /* The most tokens that any node has. */
    uint32_t token_bytes, output_bytes; /* Of a row. Each is rounded up to whole flits. */
    /* This node's own. */
    uint32_t tokens, top_k, experts;
    uint32_t list_rows; /* The most that one expert can get; 0 for nodes * source_rows * top_k. */
    /* On whole flits. */
    uint64_t activations, received, records;
    /* On whole words. */
    uint64_t ids, gates, lists;
} relayfab_batch;

/* In bytes. */
typedef struct {
    uint64_t token_row, output_row, record, list; /* From one to the next. */
    uint64_t activations, ids, gates, received, records, lists, sums;
} relayfab_sizes;

/* It ignores the batch's addresses. An expert's outputs are an output_row for each of its rows. */
relayfab_status relayfab_measure(const relayfab_batch *batch, relayfab_sizes *sizes);

typedef struct {
    uint32_t use_step, price_step, depth_slack;
} relayfab_plan;

/* What relayfab_dispatch tells the tree builder. There is at least one round. */
relayfab_plan relayfab_plan_for(uint32_t tokens, uint32_t rounds);

/* Gives the batch's tag, which is busy until its RELEASED has been polled. */
relayfab_status relayfab_dispatch(relayfab_node *node, const relayfab_batch *batch, uint32_t *tag);

/* These two follow the batch's RECEIVED, in any order. Post every local expert, even one with no
 * rows. `window` is the chunks of sums in flight, or 0 for RELAYFAB_WINDOW. */
relayfab_status relayfab_output(relayfab_node *node, uint32_t tag, uint32_t expert,
                                uint64_t outputs);
relayfab_status relayfab_combine(relayfab_node *node, uint32_t tag, uint64_t sums, uint32_t window);

/* Posts a descriptor as it is. The driver neither checks it nor keeps track of its batch. */
relayfab_status relayfab_submit(relayfab_node *node,
                                const uint32_t words[RELAYFAB_DESCRIPTOR_WORDS]);

typedef struct {
    uint32_t event, tag; /* A RELAYFAB_EVENT_. */
} relayfab_completion;

/* It reads no register, so call relayfab_check too while it returns AGAIN, or on irq. */
relayfab_status relayfab_poll(relayfab_node *node, relayfab_completion *completion);

/* ---- Faults. */

typedef enum {
    RELAYFAB_IN_NOTHING,
    RELAYFAB_IN_PORT,       /* The cause is a RELAYFAB_PORT_. */
    RELAYFAB_IN_LINK,       /* The far end was reset or stopped. */
    RELAYFAB_IN_DMA,        /* A RELAYFAB_CAUSE_; NONE if it stopped with the node. */
    RELAYFAB_IN_DESCRIPTOR, /* A RELAYFAB_CAUSE_. The DMA has skipped it, and goes on. */
    RELAYFAB_IN_BUILDER     /* RELAYFAB_BUILDER_ bits. */
} relayfab_part;

typedef struct {
    relayfab_part part;
    uint32_t cause;
    uint32_t port, switch_number; /* Of a port or a link. */
    uint32_t master, descriptor;  /* Of the DMA. Descriptors count from its start. */
    uint64_t address;             /* Of the burst that had a bus error. */
} relayfab_fault;

/* OK, or FAULT with the first of the parts above that has one. */
relayfab_status relayfab_check(relayfab_node *node, relayfab_fault *fault);
/* Clears the fault of a descriptor. */
relayfab_status relayfab_dismiss(relayfab_node *node);

#define RELAYFAB_TEXT_BYTES 160u

/* Returns `text`, which is cut short to fit its size. RELAYFAB_TEXT_BYTES is always enough. */
char *relayfab_describe(const relayfab_fault *fault, char *text, size_t size);

#ifdef __cplusplus
}
#endif

#endif
