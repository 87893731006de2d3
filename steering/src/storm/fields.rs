//! The numbers of the fields that are read or written, by their struct in Storm's `storm.thrift`.

pub mod cluster_summary {
    pub const TOPOLOGIES: i16 = 3;
}

pub mod topology_summary {
    pub const ID: i16 = 1;
    pub const NAME: i16 = 2;
    pub const STATUS: i16 = 7;
}

pub mod topology_info {
    pub const EXECUTORS: i16 = 4;
    pub const STATUS: i16 = 5;
}

pub mod storm_topology {
    pub const SPOUTS: i16 = 1;
    pub const BOLTS: i16 = 2;
}

/// `SpoutSpec` and `Bolt` alike.
pub mod component {
    pub const COMMON: i16 = 2;
}

pub mod component_common {
    pub const INPUTS: i16 = 1;
}

pub mod global_stream_id {
    pub const COMPONENT_ID: i16 = 1;
    pub const STREAM_ID: i16 = 2;
}

pub mod grouping {
    pub const FIELDS: i16 = 1;
}

pub mod executor_summary {
    pub const EXECUTOR_INFO: i16 = 1;
    pub const COMPONENT_ID: i16 = 2;
    pub const UPTIME_SECS: i16 = 5;
    pub const STATS: i16 = 7;
}

pub mod executor_info {
    pub const TASK_START: i16 = 1;
    pub const TASK_END: i16 = 2;
}

pub mod executor_stats {
    pub const EMITTED: i16 = 1;
    pub const SPECIFIC: i16 = 3;
}

pub mod executor_specific_stats {
    pub const BOLT: i16 = 1;
}

pub mod bolt_stats {
    pub const EXECUTED: i16 = 4;
    pub const EXECUTE_MS_AVG: i16 = 5;
}

pub mod rebalance_options {
    pub const NUM_EXECUTORS: i16 = 3;
}
