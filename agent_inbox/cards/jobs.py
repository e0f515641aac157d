"""Building the card of a job that `run` is running."""

lazy import psutil

from agent_inbox.git import find_repository, read_branch
from agent_inbox.inbox.jobs import RunningJob
from agent_inbox.model.card import SCRIPT_PROVIDER, Card, Evidence
from agent_inbox.model.states import Band, SessionState
from agent_inbox.process_start_time import get_start_time
from agent_inbox.text import truncate_line


def build_job_card(job: RunningJob) -> Card:
    """Each job has a separate card, so it changes the state of neither its directory's card nor its agent's."""
    command_line, is_suspended = truncate_line(job.command_line), _is_suspended(job)
    activity = "Suspended" if is_suspended else "Running" if command_line == job.title else f"$ {command_line}"
    return Card(
        id=job.card_id,
        provider=SCRIPT_PROVIDER,
        session_id=job.card_id.partition(":")[2],
        title=job.title,
        state=SessionState.UNKNOWN if is_suspended else SessionState.WORKING,
        band=Band.RECENT,
        reason="The job is suspended." if is_suspended else "`agent-inbox run` is waiting for this job to exit.",
        evidence=(Evidence("processes", "`agent-inbox run` holds this job's lock"),),
        state_started_at=job.started_at,
        started_at=job.started_at,
        updated_at=job.started_at,
        workspace=job.workspace,
        repository=job.workspace and find_repository(job.workspace),
        branch=read_branch(job.workspace) if job.workspace else None,
        activity=activity,
        labels=("suspended",) if is_suspended else (),
        live=True,
    )


def _is_suspended(job: RunningJob) -> bool:
    """Ctrl-Z stops `run` together with its job, since they share a process group."""
    if job.pid is None or get_start_time(job.pid) != job.process_start_time:
        return False
    try:
        return psutil.Process(job.pid).status() == psutil.STATUS_STOPPED
    except psutil.Error:
        return False
