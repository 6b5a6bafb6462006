"""The ASGI application of a project."""

from fastapi import FastAPI
from starlette.responses import FileResponse, Response

from fewhours.jobs.manager import JobManager
from fewhours.projects.project import Project
from fewhours.server.app_api.errors import HANDLED_ERRORS, make_error_response
from fewhours.server.app_api.guard import GuardMiddleware
from fewhours.server.app_api.job_routes import create_job_router
from fewhours.server.app_api.project_routes import create_project_router
from fewhours.server.app_api.recording_routes import create_recording_router
from fewhours.server.static_files import STATIC_DIRECTORY, mount_static_files


def create_application(project: Project, token: str, jobs: JobManager | None = None) -> FastAPI:
    jobs = jobs or JobManager(project)
    application = FastAPI(openapi_url=None)
    application.add_middleware(GuardMiddleware, token=token, project_id=project.id)
    for error_class in HANDLED_ERRORS:
        application.add_exception_handler(error_class, lambda _, error: make_error_response(error))
    application.include_router(create_project_router(project, jobs))
    application.include_router(create_recording_router(project))
    application.include_router(create_job_router(project, jobs))

    @application.get("/")
    def get_page() -> Response:
        return FileResponse(STATIC_DIRECTORY / "index.html")

    mount_static_files(application)
    return application
