//! `INFO memory`.

use super::report::Report;
use crate::memory::{self, AllocatorStats};
use crate::system;
use crate::types::Type;

pub fn section(report: &mut Report) {
    let (node, used, resident) = (report.node, memory::used(), system::resident_memory());
    let (peak, (log, backlog)) = (node.stats.peak_memory(), node.keyspace.journal.memory());
    let buffers: usize = report
        .infos()
        .iter()
        .map(|info| info.input + info.output)
        .sum();
    let lua = node.scripts.used_memory();
    let overhead = used.min(node.startup_memory + log + backlog + buffers + lua);
    report.size("used_memory", used);
    report.size("used_memory_rss", resident);
    report.size("used_memory_peak", peak);
    report.field(
        "used_memory_peak_perc",
        format_args!("{:.2}%", used as f64 * 100.0 / peak as f64),
    );
    report.field("used_memory_overhead", overhead);
    report.field("used_memory_startup", node.startup_memory);
    report.field("used_memory_dataset", used - overhead);
    report.size(
        "bitmap_flat_bytes",
        report
            .totals
            .dbs
            .iter()
            .map(|db| db.sums.statistics[Type::String as usize])
            .sum(),
    );
    report.size("bitmap_stored_bytes", memory::in_pages());
    if let Some(allocator) = AllocatorStats::read() {
        report.field("allocator_allocated", allocator.allocated);
        report.field("allocator_active", allocator.active);
        report.field("allocator_resident", allocator.resident);
    }
    report.field("bitmap_pool_bytes", memory::pooled_bytes());
    report.size("total_system_memory", system::installed_memory());
    report.size("used_memory_lua", lua);
    report.field("number_of_cached_scripts", node.scripts.cache.len());
    report.size("maxmemory", report.config.maxmemory.0);
    report.field("maxmemory_policy", report.config.maxmemory_policy.name());
    report.field(
        "mem_fragmentation_ratio",
        format_args!("{:.2}", resident as f64 / used as f64),
    );
    report.field("mem_fragmentation_bytes", resident as i64 - used as i64);
    report.field("mem_not_counted_for_evict", log + backlog);
    report.field("mem_replication_backlog", backlog);
    report.field("mem_total_replication_buffers", backlog);
    report.field("mem_clients_normal", buffers);
    report.field("mem_aof_buffer", log);
    report.field("mem_allocator", "jemalloc");
    let (pending, freed) = memory::reclaim_counts();
    report.field("lazyfree_pending_objects", pending);
    report.field("lazyfreed_objects", freed);
}
