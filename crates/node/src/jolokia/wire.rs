//! Jolokia's bulk requests and replies. A failure arrives as HTTP 200, with its own status inside.

use std::net::IpAddr;

use serde_json::{Value, json};

use crate::NodeError;

pub(super) const PATH: &str = "/jolokia/?includeStackTrace=false&includeRequest=false";

pub(super) type Reply = Result<Value, NodeError>;

pub(super) fn read(mbean: &str, attribute: &str) -> Value {
    json!({"type": "read", "mbean": mbean, "attribute": attribute})
}

pub(super) fn exec(mbean: &str, operation: &str, arguments: Value) -> Value {
    json!({"type": "exec", "mbean": mbean, "operation": operation, "arguments": arguments})
}

pub(super) fn replies(node: IpAddr, body: &[u8], expected: usize) -> Result<Vec<Reply>, NodeError> {
    match serde_json::from_slice(body) {
        Ok(Value::Array(replies)) if replies.len() == expected => {
            Ok(replies.into_iter().map(|one| reply(node, one)).collect())
        }
        // A refusal of the whole request is one object.
        Ok(one) if one["error"].is_string() => Err(failure(node, &one)),
        _ => Err(NodeError::unknown(node, "its reply is not Jolokia's")),
    }
}

fn reply(node: IpAddr, mut one: Value) -> Reply {
    match one["status"].as_u64() {
        Some(200) => Ok(one["value"].take()),
        Some(_) => Err(failure(node, &one)),
        None => Err(NodeError::unknown(node, "its reply has no status")),
    }
}

pub(super) const NO_SUCH_BEAN: &str = "Cassandra is still starting";

fn failure(node: IpAddr, reply: &Value) -> NodeError {
    // The agent answers long before Cassandra has registered anything.
    if reply["error_type"] == "javax.management.InstanceNotFoundException" {
        return NodeError::refused(node, NO_SUCH_BEAN);
    }
    NodeError::refused(node, reply["error"].as_str().unwrap_or("an error with no text"))
}
