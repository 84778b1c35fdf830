//! Creates the tasks that schedules call for, and deletes their old ones.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{ResourceExt, api::PostParams};
use ringwright_api::{CassandraSchedule, CassandraTask};
use ringwright_planner::Timestamp;

use super::history;
use crate::{Error, error::During, objects::in_order, pass::Pass, status::time};

const HISTORY: usize = 5;

impl Pass<'_> {
    /// Returns whether a task was created.
    pub async fn run_schedules(&self, now: Timestamp) -> Result<bool, Error> {
        let mut created = false;
        for schedule in self.objects.schedules.values() {
            created |= self.run_schedule(schedule, time(now)).await?;
        }
        Ok(created)
    }

    async fn run_schedule(&self, schedule: &CassandraSchedule, Time(now): Time) -> Result<bool, Error> {
        let is_owned = |task: &CassandraTask| {
            task.owner_references().iter().any(|owner| Some(&owner.uid) == schedule.metadata.uid.as_ref())
        };
        let is_its = |task: &CassandraTask| is_owned(task) && !task.annotations().contains_key(history::CLEARS);
        let mut status = schedule.status.clone().unwrap_or_default();
        let due = schedule.due(now);
        let is_other =
            |task: &CassandraTask| due.as_ref().is_some_and(|(_, due)| due.metadata.name != task.metadata.name);
        let running = self.objects.tasks.values().find(|task| is_its(task) && !task.has_ended() && is_other(task));
        let mut created = false;
        status.message = match (schedule.validate().first(), running) {
            (Some(problem), _) => problem.to_string(),
            _ if schedule.spec.suspend == Some(true) => "suspended".to_owned(),
            (None, Some(running)) => format!("a task is due, and waits for {} to end", running.name_any()),
            (None, None) => {
                if let Some((time, task)) = due {
                    self.create_task(&task).await?;
                    (status.last_schedule_time, created) = (Some(Time(time)), true);
                }
                schedule.next_time(now).map(|next| format!("the next task is due at {next}")).unwrap_or_default()
            }
        };
        if schedule.status.as_ref() != Some(&status) {
            self.kube.replace_status(&CassandraSchedule { status: Some(status), ..schedule.clone() }).await?;
        }
        let limit = schedule.spec.history_limit.and_then(|limit| usize::try_from(limit).ok()).unwrap_or(HISTORY);
        let own = in_order(self.objects.tasks.values().filter(|task| is_owned(task)));
        for step in history::steps(&own, limit.max(1), created) {
            match step {
                history::Step::Delete(task) => self.kube.delete(task).await?,
                history::Step::Create(task) => self.create_task(&task).await?,
            }
        }
        Ok(created)
    }

    /// One that exists is from an earlier try.
    pub(super) async fn create_task(&self, task: &CassandraTask) -> Result<(), Error> {
        match self.kube.api().create(&PostParams::default(), task).await {
            Err(kube::Error::Api(status)) if status.code == 409 => Ok(()),
            created => created.map(drop).during(format!("create task {}", task.name_any())),
        }
    }
}
