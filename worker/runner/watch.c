/* The regular look at the machine and at each box. A box that is still costs one small read. */
#include "base/log.h"
#include "base/units.h"
#include "worker/runner/parts.h"

enum { TICK_MS = 200, IDLE_TICK_MS = 5000 };
/* When the machine's free memory or disk space moves by so much, every box is read at once. */
#define JUMP_BYTES (32 * BF_MIB)

static void relieve(struct bf_runners *all)
{
    struct bf_claim *claim = NULL;
    enum bf_relief relief = BF_RELIEF_NONE;
    while ((relief = bf_admission_relieve(all->parts.admission, &claim)) != BF_RELIEF_NONE) {
        struct bf_runner *runner = BF_OWNER(claim, struct bf_runner, attempt.claim);
        if (relief == BF_RELIEF_EVICT) {
            BF_FREE char *why = bf_format("the host ran short of memory while the box used %s",
                                          bf_show_size(claim->used).text);
            bf_runner_fail(runner, BF_FAULT_EVICTED, why);
            continue;
        }
        bf_log(BF_INFO,
               relief == BF_RELIEF_FREEZE ? "%s is frozen because the host is low on memory"
                                          : "%s is thawed",
               runner->key);
        bf_runner_send_init_state(runner, false);
    }
}

void bf_runners_tick(void *context)
{
    struct bf_runners *all = context;
    struct bf_machine *machine = &all->machine;
    int64_t written = machine->signs.written_bytes;
    bf_machine_read(machine, all->host);
    bf_admission_see_host(all->parts.admission, machine->load);
    bool jumped = machine->signs.written_bytes - written > JUMP_BYTES ||
                  (all->host->config->measured && llabs(machine->load.memory_available -
                                                        all->available_at_last_round) > JUMP_BYTES);
    if (jumped)
        all->available_at_last_round = machine->load.memory_available;

    for (struct bf_runner *runner = all->table; runner != NULL; runner = runner->hh.next) {
        if (bf_attempt_is_up(&runner->attempt) &&
            (jumped || bf_attempt_wants_reading(&runner->attempt, machine->load.now)))
            bf_runner_read_counters(runner, true);
        bf_runner_tell(runner, (struct bf_attempt_event){.kind = BF_ON_TICK});
    }
    relieve(all);
    bf_runners_give_turns(all);
    bf_runners_save_sizes(all);
    if (bf_machine_lacks_disk(machine))
        bf_cache_trim(all->parts.cache);
    bf_timer_start(all->tick, all->table != NULL ? TICK_MS : IDLE_TICK_MS);
    bf_runners_changed(all);
}
