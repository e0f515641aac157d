"""The Transcript tab: the session's conversation, or that of one of its sub-agents."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from agent_inbox.errors import InboxError
from agent_inbox.model.card import Card
from agent_inbox.model.details import SubAgent, TranscriptPage, TranscriptPosition
from agent_inbox.model.snapshot import Snapshot
from agent_inbox.text import format_count
from agent_inbox.tui.tabs.base import END_TARGET, InspectorTab, TabHost, TabRows, build_plain_rows
from agent_inbox.tui.tabs.transcript_pager import TranscriptPager
from agent_inbox.views.lines import BLANK, highlight_matches, render_heading, truncate_spans, wrap_text
from agent_inbox.views.sub_agents import list_descendants, render_agent_table
from agent_inbox.views.transcript import render_agent_footer, render_agent_heading, render_agent_link, render_step
lazy from agent_inbox.service.queries import read_conversation_page

_BACK_TARGET, _AGENT_LIST_TARGET = "back", "sub-agents"
_MAX_UNFOLDED_AGENTS = 5


@dataclass(frozen=True)
class _AgentTarget:
    agent_id: str
    step_key: Hashable = None
    """The call that the row is below; `None` for a row of the list."""


@dataclass(eq=False)
class _Conversation:
    pager: TranscriptPager
    agent: SubAgent | None = None
    return_target: Hashable = None
    """The row of the previous conversation that opened this one."""
    is_list_toggled: bool = False


class TranscriptTab(InspectorTab):
    name = "Transcript"
    has_cursor = True

    def __init__(self, host: TabHost, card: Card) -> None:
        super().__init__(host, card)
        self._conversations = [_Conversation(self._create_pager(None))]
        """The session's own, then each sub-agent's that was opened from the one before."""
        self._agents: Sequence[SubAgent] = ()
        self._agents_key: object = None

    @property
    def _pager(self) -> TranscriptPager:
        return self._conversations[-1].pager

    @property
    def search_text(self) -> str:
        return self._pager.search_text

    @property
    def is_following(self) -> bool:
        return self._pager.is_following

    @is_following.setter
    def is_following(self, is_following: bool) -> None:
        self._pager.is_following = is_following

    def _create_pager(self, agent_id: str | None) -> TranscriptPager:
        async def read_page(end: TranscriptPosition | None) -> TranscriptPage:
            card = self.card
            return await self.host.run_query(lambda queries: read_conversation_page(queries, card, agent_id, end))

        return TranscriptPager(read_page)

    def get_reload_key(self) -> object:
        # The states of the sub-agents are on screen even when the cursor is not at the end.
        is_live_view = self.is_following or bool(self._agents)
        return self._pager, self._pager.request_count, is_live_view and super().get_reload_key()

    async def load_content(self) -> None:
        pager = self._pager
        try:
            await pager.load_pages()
        except InboxError:
            # The transcripts of the sub-agents may outlive this one.
            await self._load_agents()
            raise
        await self._load_agents()
        if pager is self._pager:
            self.requested_target = pager.requested_target or self.requested_target
            self.pending_message = pager.pending_message
        pager.requested_target = pager.pending_message = None

    async def _load_agents(self) -> None:
        card, agents_key = self.card, super().get_reload_key()
        if agents_key != self._agents_key:
            self._agents = (await self.host.run_query(lambda queries: queries.get_details(card))).sub_agents
            self._agents_key, agents_by_id = agents_key, {agent.id: agent for agent in self._agents}
            for conversation in self._conversations:
                conversation.agent = conversation.agent and agents_by_id.get(conversation.agent.id, conversation.agent)

    def handle_edge(self, step: int, *, to_boundary: bool) -> None:
        self._pager.handle_edge(step, to_boundary=to_boundary)

    def find_text(self, text: str, start: Hashable, *, older: bool) -> None:
        self._pager.find_text(text, start.step_key if isinstance(start, _AgentTarget) else start, older=older)

    def open_at_offset(self, offset: int, text: str) -> None:
        """Show the message at `offset` of the session's own transcript."""
        del self._conversations[1:]
        self._pager.open_at_offset(offset, text)

    def activate_target(self, target: Hashable) -> None:
        if target == _BACK_TARGET:
            self.try_go_back()
            return
        self.requested_target, self.is_following, self.revision = target, False, self.revision + 1
        if isinstance(target, _AgentTarget):
            self._open_agent(target)
        elif target == _AGENT_LIST_TARGET:
            self._conversations[-1].is_list_toggled ^= True
        else:
            self._pager.expanded_steps ^= {target}

    def _open_agent(self, target: _AgentTarget) -> None:
        if agent := next((agent for agent in self._agents if agent.id == target.agent_id), None):
            self._conversations.append(_Conversation(self._create_pager(agent.id), agent, target))
            self.requested_target = END_TARGET

    def try_go_back(self) -> bool:
        if len(self._conversations) == 1:
            return False
        self.requested_target, self.error_message = self._conversations.pop().return_target, None
        self.revision += 1
        return True

    def format_rows(self, snapshot: Snapshot, width: int) -> TabRows:
        conversation = self._conversations[-1]
        if (agent := conversation.agent) is None:
            yield from self._format_conversation(conversation, width)
            return
        # The margin shows at any scroll position that this is not the session's own conversation.
        for line, target in self._format_conversation(conversation, width - 2):
            yield (("┃ ", "accent"), *line), target
        if conversation.pager.pages and 0 not in conversation.pager.pages and not self.error_message:
            return
        # A transcript opens at its end, so that is where its name and the way back are.
        yield from build_plain_rows(((("┃", "accent"),), render_agent_footer(agent, width)))
        parent = self._conversations[-2].agent
        label = f"Back to {parent.label}" if parent else "Back to the main transcript"
        yield truncate_spans([("← ", "key"), (label, "")], width), _BACK_TARGET

    def _format_conversation(self, conversation: _Conversation, width: int) -> TabRows:
        pages, agent = conversation.pager.pages, conversation.agent
        if self.error_message or not pages:
            yield from self.format_placeholder(width)
        else:
            if pages[max(pages)].start is None:
                yield from build_plain_rows(
                    render_agent_heading(agent, width)
                    if agent
                    else wrap_text("The conversation begins here.", width, "muted")
                )
            yield from self._format_steps(conversation, width)
        if self.error_message or 0 in pages:
            yield from self._format_agent_list(conversation, width)

    def _format_steps(self, conversation: _Conversation, width: int) -> TabRows:
        pager, now, is_sub_agent = conversation.pager, self.host.get_time(), bool(conversation.agent)
        agents_by_id = {agent.id: agent for agent in self._agents if agent.id}
        agents_by_call = {agent.call_id: agent for agent in self._agents if agent.call_id}
        # A sub-agent that inherits its parent's history also inherits the call that started it.
        own_id = conversation.agent and conversation.agent.id
        for step in (step for index in sorted(pager.pages, reverse=True) for step in pager.pages[index].steps):
            key = step.position, step.index
            is_expanded = key in pager.expanded_steps
            for line in render_step(
                step, width, now, is_expanded=is_expanded, directory=self.card.workspace, is_sub_agent=is_sub_agent
            ):
                yield highlight_matches(line, pager.search_text), key if line else None
            agent = agents_by_id.get(step.agent_id or "") or agents_by_call.get(step.call_id or "")
            if agent and agent.id != own_id:
                yield render_agent_link(agent, width), _AgentTarget(agent.id, key)

    def _format_agent_list(self, conversation: _Conversation, width: int) -> TabRows:
        if not (agents := list_descendants(self._agents, conversation.agent.id if conversation.agent else None)):
            return
        is_expanded = (len(agents) <= _MAX_UNFOLDED_AGENTS) != conversation.is_list_toggled
        title = f"{'▾' if is_expanded else '▸'} {format_count(len(agents), 'sub-agent')}"
        yield from ((BLANK, None), (render_heading(title, width), _AGENT_LIST_TARGET))
        if not is_expanded:
            return
        header, *lines = render_agent_table(agents, width - 4)
        yield (("  ", ""), *header), None
        for agent, line in zip(agents, lines, strict=True):
            yield (("  ", ""), *line, (" →" if agent.id else "", "key")), _AgentTarget(agent.id) if agent.id else None
        if not all(agent.id for agent in agents):
            yield from build_plain_rows(
                wrap_text(f"Upgrade Agent Inbox on {self.card.host} to open them.", width, "muted")
            )
