//! The flags that say what a changed script may do to a job's state.

use clap::Args;
use isobar_nimbus::StateRules;
use isobar_server::api::{Script, Update};

/// What may be lost.
#[derive(Args, Clone, Copy)]
pub struct LossFlags {
    /// Go ahead even if some state would be dropped
    #[arg(long)]
    pub drop_state: bool,
    /// Let a new aggregate or column start from now, beside those that are kept
    #[arg(long)]
    pub accept_partial_state: bool,
}

/// The same, and what is to be forgotten on purpose.
#[derive(Args)]
pub struct StateFlags {
    #[command(flatten)]
    pub losses: LossFlags,
    /// Start this source where its options say, and keep all other state; can be repeated
    #[arg(long, value_name = "TABLE")]
    reset_position: Vec<String>,
    /// Forget this source's watermark, and keep all other state; can be repeated
    #[arg(long, value_name = "TABLE")]
    reset_watermark: Vec<String>,
}

impl StateFlags {
    pub fn rules(&self) -> StateRules {
        StateRules {
            accepts_partial_state: self.losses.accept_partial_state,
            reset_positions: self.reset_position.clone(),
            reset_watermarks: self.reset_watermark.clone(),
        }
    }

    pub fn update_to(&self, script: Script) -> Update {
        Update {
            drop_state: self.losses.drop_state,
            accept_partial_state: self.losses.accept_partial_state,
            reset_position: self.reset_position.clone(),
            reset_watermark: self.reset_watermark.clone(),
            ..Update::to(script)
        }
    }
}
