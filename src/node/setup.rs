//! The settings that take effect outside the server's own data, and so may fail.

use super::Node;
use crate::config::{Config, OomAdjustment};
use crate::system;
use crate::text;
use crate::transport::{self, TlsError};

impl Node {
    /// Reads the certificates anew, for the connections to come. If that fails, the old ones stay.
    pub fn set_up_tls(&self, config: &Config) -> Result<(), TlsError> {
        if config.tls_replication || config.tls_cluster {
            transport::connector(config)?;
        }
        if config.tls_port > 0 {
            *self.tls.write() = Some(transport::Acceptor::new(config)?);
        }
        Ok(())
    }

    /// `old` is the configuration that was in force, if the server was running.
    pub fn set_up_process(&self, config: &Config, old: Option<&Config>) -> Result<(), String> {
        let wanted = |config: &Config| {
            let score = config.oom_score_adj_values.0[usize::from(config.replicaof.is_some())];
            (config.oom_score_adj != OomAdjustment::No)
                .then_some((score, config.oom_score_adj != OomAdjustment::Absolute))
        };
        if wanted(config) != old.and_then(wanted) {
            system::set_oom_score(wanted(config))
                .map_err(|error| format!("Failed to set current oom_score_adj: {error}"))?;
        }
        text::hide_user_data(config.hide_user_data_from_log);
        Ok(())
    }
}
