//! `INFO memory`.

use super::report::Report;
use crate::memory;
use crate::system;
use crate::types::Type;

pub fn section(report: &mut Report) {
    let node = report.node;
    let mut memory = node.memory_use(report.census());
    memory.used = memory.used.min(report.used_memory);
    let percent = |percentage: f64| std::fmt::from_fn(move |out| write!(out, "{percentage:.2}%"));
    report.size("used_memory", memory.used);
    report.size("used_memory_rss", memory.resident);
    report.size("used_memory_peak", memory.peak);
    report.field("used_memory_peak_time", node.stats.peak_memory_time());
    report.field("used_memory_peak_perc", percent(memory.peak_percentage()));
    report.field("used_memory_overhead", memory.overhead());
    report.field("used_memory_startup", memory.startup);
    report.field("used_memory_dataset", memory.dataset());
    report.field(
        "used_memory_dataset_perc",
        percent(memory.dataset_percentage()),
    );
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
    report.field("bitmap_pool_bytes", memory::pooled_bytes());
    if let Some(allocator) = memory.allocator {
        report.field("allocator_allocated", allocator.allocated);
        report.field("allocator_active", allocator.active);
        report.field("allocator_resident", allocator.resident);
        gap(
            report,
            "allocator_frag",
            allocator.active,
            allocator.allocated,
        );
        gap(
            report,
            "allocator_rss",
            allocator.resident,
            allocator.active,
        );
        gap(report, "rss_overhead", memory.resident, allocator.resident);
    }
    report.size("total_system_memory", system::installed_memory());
    report.size("used_memory_lua", memory.scripts);
    report.field("used_memory_vm_eval", memory.scripts);
    report.field("used_memory_vm_functions", memory.functions);
    report.size("used_memory_vm_total", memory.scripts + memory.functions);
    report.field("number_of_cached_scripts", node.scripts.cache.len());
    let libraries = node.scripts.functions.libraries();
    report.field(
        "number_of_functions",
        libraries
            .iter()
            .map(|library| library.functions.len())
            .sum::<usize>(),
    );
    report.field("number_of_libraries", libraries.len());
    report.size("maxmemory", report.config.maxmemory.0);
    report.field("maxmemory_policy", report.config.maxmemory_policy.name());
    gap(report, "mem_fragmentation", memory.resident, memory.used);
    report.field("mem_not_counted_for_evict", memory.log + memory.backlog);
    report.field("mem_replication_backlog", memory.backlog);
    report.field("mem_total_replication_buffers", memory.backlog);
    report.field("mem_clients_slaves", 0);
    report.field("mem_clients_normal", memory.clients);
    report.field("mem_aof_buffer", memory.log);
    report.field("mem_allocator", "jemalloc");
    report.field("active_defrag_running", 0);
    let (pending, freed) = memory::reclaim_counts();
    report.field("lazyfree_pending_objects", pending);
    report.field("lazyfreed_objects", freed);
}

/// How much more one measure of memory is than another.
fn gap(report: &mut Report, name: &str, outer: usize, inner: usize) {
    report.suffixed(
        name,
        "_ratio",
        format_args!("{:.2}", outer as f64 / inner as f64),
    );
    report.suffixed(name, "_bytes", outer as i64 - inner as i64);
}
