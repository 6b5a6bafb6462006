"""The app's guards, as a browser meets them."""

from playwright.sync_api import expect
from starlette.responses import HTMLResponse
from tone_project import DRAFT_TEXTS, TOKEN, synthesize_recording

SEND_REQUEST = "([path, options]) => fetch(path, options).then(response => response.status)"


def test_page_and_api_need_the_token(context, app_url):
    page = context.new_page()
    statuses = [page.goto(f"{app_url}{path}").status for path in ("/", "/?token=wrong", "/api/project")]
    assert statuses == [401, 401, 401]
    page.goto(f"{app_url}/?token={TOKEN}")
    expect(page.get_by_role("button", name="Add recordings")).to_be_visible()
    assert (page.url, page.evaluate("document.cookie")) == (f"{app_url}/", "")
    assert context.request.get(f"{app_url}/api/project", headers={"Host": "a.example"}).status == 403


def test_page_of_another_origin_cannot_use_the_cookie(app, start_application):
    page = app.context.new_page()
    page.goto(start_application(HTMLResponse("<title>other</title>")))
    page.set_content(f'<form method="post" action="{app.url}/api/job/cancel"><button>Send</button></form>')
    with page.expect_response("**/api/job/cancel") as response:
        page.get_by_role("button").click()
    assert response.value.status == 403


def test_paths_stay_inside_the_project_and_names_stay_text(app, project):
    page = app.page
    for path, options in (
        ("/api/uploads/..%5Coutside.wav", {"method": "PUT", "body": "x"}),
        ("/api/uploads/..%2Foutside.wav", {"method": "PUT", "body": "x"}),
        ("/static/..%2Fapp.py", {}),
    ):
        assert page.evaluate(SEND_REQUEST, [path, options]) in (400, 404)
    assert not list(project.directory.parent.rglob("*outside*"))
    name = "&lt;b&gt; #1 100%.wav"
    (project.directory / name).write_bytes(synthesize_recording(DRAFT_TEXTS))
    page.get_by_role("link", name="all recordings").click()
    page.get_by_role("link", name=name).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(name)


def test_edit_for_another_project_is_rejected_and_kept(app, project):
    def replace_project_id(route):
        assert route.request.headers["x-project-id"] == project.id
        route.continue_(headers=route.request.headers | {"x-project-id": "another"})

    app.page.route("**/edits", replace_project_id)
    app.get_field(0).fill("kept")
    app.wait_for_state("failed")
    assert [segment.text for segment in app.store.read().segments.values()] == DRAFT_TEXTS
    app.page.unroute("**/edits")
    assert app.read_saved_texts()[0] == "kept"
