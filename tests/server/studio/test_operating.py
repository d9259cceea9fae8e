"""The inbox, a search of the documents, and two evaluations side by side."""

from playwright.async_api import expect

from legato import Agent, Memory, ToolContext, tool
from legato.evals import Case, evaluate
from legato.knowledge import Knowledge
from legato.processors import Budget
from legato.server import Caller, create_app
from legato.testing import ScriptedModel, call
from legato.workflows import StepContext, Workflow, step
from tests.knowledge.conftest import WordEmbedder
from tests.server.studio.shop import IN_THE_BROWSER, User
from tests.server.studio.test_access import check
from tests.support.provider import calling
from tests.support.serving import serving

pytestmark = IN_THE_BROWSER


async def test_a_manager_approves_in_the_inbox_and_the_customers_chat_shows_the_outcome(user, shop, browser, provider):
    @tool(requires_approval=True, approver="manager")
    def refund(euros: int, context: ToolContext) -> str:
        shop.effects.append((euros, context.approved_by))
        return "refunded"

    callers = {"ada": Caller(user.resource, tenant="tea"), "grace": Caller("grace", tenant="tea", roles={"manager"})}
    app = create_app(shop.agent("shop", tools=[refund]), authenticate=lambda r: callers.get(r.headers.get("x-user")))
    provider.script(calling(("refund", {"euros": 40})), "Not yet.", "It is paid.")
    with serving(app) as served:
        async with await browser.new_context(extra_http_headers={"x-user": "grace"}) as office:
            manager = User(await office.new_page(), served.url, "grace")
            await manager.visit(view="inbox")
            await expect(manager.page.get_by_text("Nothing waits for you")).to_be_visible()
            user.url = served.url
            await user.page.context.set_extra_http_headers({"x-user": "ada"})
            await user.open()
            await user.say("My <b>teapot</b> broke.")
            await user.say("Any news?")
            await expect(user.status_of("refund")).to_have_text("waits for staff")
            await expect(user.button("Approve")).to_be_hidden()

            await manager.page.get_by_text("The conversation").click()
            await expect(manager.page.locator(".said .verbatim")).to_have_text(["My <b>teapot</b> broke."])
            await check(manager, "inbox")
            await manager.button("Approve").dblclick()
            await expect(manager.page.get_by_label("Decided")).to_contain_text("approvedgrace")
            await expect(user.log.locator("article").last).to_contain_text("It is paid.")
            await check(manager, "decided")
    assert shop.effects == [(40, "grace")]


async def test_a_search_shows_passages_a_source_opens_its_passage_and_a_budget_its_use(user, shop, provider, tmp_path):
    docs = Knowledge("sqlite://", embedder=WordEmbedder())
    await docs.add("# Returns\nBoots go back within <b>30</b> days.", id="returns.md")
    budget = Budget(f"sqlite:///{tmp_path}/budget.db", max_cost=5, per="resource")
    provider.script(calling(("search_documents", {"query": "boots"})), "Thirty days.")
    agent = shop.agent("shop", tools=[docs.as_tool()], input_processors=[budget])
    with serving(create_app(agent, run_log=shop.log)) as served:
        user.url = served.url
        await user.open()
        await user.say("How long?")
        await user.log.locator("details.chip > summary").click()
        await expect(user.log.locator("details.chip pre")).to_contain_text("within <b>30</b> days")
        await user.page.get_by_role("link", name="Knowledge").click()
        await user.page.get_by_label("Query").fill("boots")
        await user.page.keyboard.press("Enter")
        await expect(user.page.locator("article pre")).to_contain_text("within <b>30</b> days")
        await check(user, "knowledge")
        await user.visit(view="runs", resource=user.resource)
        await user.page.get_by_text("Cost and budgets").click()
        await expect(user.page.get_by_text("$0.009 of $5.00 today")).to_be_visible()
        await check(user, "budgets")


async def test_two_evaluations_stand_side_by_side(user, tmp_path):
    await user.visit(view="evaluations")
    for label, answer in (("Baseline", "<i>Five.</i>"), ("New evaluation", "Four.")):
        agent = Agent(model=ScriptedModel([answer]), instructions=label)
        (await evaluate(agent, [Case("2 + 2?", "four")])).save(tmp_path / f"{label}.json")
        await user.page.get_by_label(label).set_input_files(tmp_path / f"{label}.json")
    await expect(user.page.locator("article pre")).to_have_text(["<i>Five.</i>", "Four."])
    await user.page.reload()
    await expect(user.page.locator("article pre")).to_have_text(["<i>Five.</i>", "Four."])
    await expect(user.page.get_by_label("Baseline")).to_have_value("C:\\fakepath\\Baseline.json")
    await check(user, "evaluations")


async def test_the_inbox_says_why_an_approval_had_no_effect(user, tmp_path):
    def work(name: str) -> str:
        return name

    def deployed(first_step):
        flow = Workflow("pay").then(step(work, id=first_step)).then(step(work, id="send", approver="manager"))
        model = ScriptedModel([call("pay", inputData="ada")])
        memory = Memory(f"sqlite:///{tmp_path}/app.db")
        return serving(create_app(Agent(name="desk", model=model, tools=[flow.as_tool(name="pay")], memory=memory)))

    with deployed("check") as served:
        body = {"messages": "Pay Ada.", "memory": {"thread": "t", "resource": "ada"}}
        assert (await user.page.request.post(f"{served.url}/api/agents/desk/generate", data=body)).ok
    with deployed("verify") as served:
        user.url = served.url
        await user.visit(view="inbox")
        await user.button("Approve").click()
        await expect(user.page.get_by_role("group", name="desk")).to_contain_text("The workflow has changed")


async def test_a_workflows_questions_name_their_run_and_a_long_list_is_folded(user):
    @step(resume_schema=bool)
    def review(topic: str, context: StepContext) -> bool:
        return context.resume_data if context.is_resumed else context.suspend(topic)

    with serving(create_app(workflows=[Workflow("plans").foreach(review, concurrency=30)])) as served:
        user.url = served.url
        topics = [f"topic {number}" for number in range(30)]
        await user.page.request.post(
            f"{served.url}/api/workflows/plans/start-async?runId=r", data={"inputData": topics}
        )
        await user.visit(view="inbox")
        cards = user.page.get_by_role("group", name="plans \u203a review")
        await expect(cards).to_have_count(25)
        await user.button("Show more (5 left)").click()
        await cards.last.get_by_text("The run's input").click()
        await expect(cards.last).to_contain_text("topic 0")
        await cards.last.get_by_label("Answer").select_option(label="Yes")
        await cards.last.get_by_role("button", name="Answer").click()
        await expect(user.page.get_by_label("Decided")).to_contain_text("answered")
        await check(user, "inbox-of-a-workflow")
        await cards.first.get_by_role("link", name="r", exact=True).click()
        await expect(user.button("Show more (4 left)")).to_be_visible()


async def test_a_developer_chats_for_a_tenant(user, shop, provider, tmp_path):
    budget = Budget(f"sqlite:///{tmp_path}/budget.db", max_cost=5, per="tenant")
    provider.script("Hello.")
    with serving(create_app(shop.agent("shop", input_processors=[budget]))) as served:
        user.url = served.url
        await user.open()
        await user.page.get_by_label("Tenant").fill("tea")
        await user.page.reload()
        await user.say("Hi")
        await expect(user.log).to_contain_text("Hello.")
    assert await budget.spent("tea") > 0
