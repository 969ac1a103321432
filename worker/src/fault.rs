//! Why work stopped.

use culvert_keys::KeyError;
use culvert_plan::SecretError;
use culvert_plan::protocol::Trouble;
use culvert_state::StateError;

const LOCAL_STATE_FAILED: &str = "LocalStateFailed";
pub const REPLACED: &str = "Replaced";

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    reason: &'static str,
    message: String,
    lasting: bool,
}

impl Fault {
    /// Trying again may well work.
    pub fn passing(reason: &'static str, message: impl ToString) -> Fault {
        Fault { reason, message: message.to_string(), lasting: false }
    }

    /// A person has to act.
    pub fn lasting(reason: &'static str, message: impl ToString) -> Fault {
        Fault { reason, message: message.to_string(), lasting: true }
    }

    pub fn with(&self, reword: impl FnOnce(&str) -> String) -> Fault {
        Fault { message: reword(&self.message), ..*self }
    }

    pub fn is_lasting(&self) -> bool {
        self.lasting
    }

    pub fn is_of_local_state(&self) -> bool {
        self.is(LOCAL_STATE_FAILED)
    }

    pub fn is(&self, reason: &str) -> bool {
        self.reason == reason
    }

    pub fn is_replacement(&self) -> bool {
        self.is(REPLACED)
    }

    pub fn trouble(&self) -> Trouble {
        Trouble::new(self.reason, &self.message)
    }
}

impl From<StateError> for Fault {
    fn from(error: StateError) -> Fault {
        match error {
            StateError::Storage(_) => Fault::passing("StorageUnavailable", error),
            StateError::NoConditionalWrites => Fault::lasting("StorageUnfit", error),
            StateError::Disk { .. } | StateError::RocksDb(_) => Fault::passing(LOCAL_STATE_FAILED, error),
            StateError::Damaged { .. } => Fault::lasting("StateDamaged", error),
            StateError::Lost { .. } => Fault::lasting("StateLost", error),
            StateError::Overtaken { .. } => Fault::passing("StateOvertaken", error),
            StateError::Key(error) => error.into(),
            StateError::Secret(error) => error.into(),
        }
    }
}

impl From<KeyError> for Fault {
    fn from(error: KeyError) -> Fault {
        Fault::lasting("KeyUnavailable", error)
    }
}

impl From<SecretError> for Fault {
    fn from(error: SecretError) -> Fault {
        Fault::lasting("InvalidSecret", error)
    }
}
