"""The `release` task, which stages the builds in `dist/` and uploads them."""

import os
import sys
from pathlib import Path

from invoke.context import Context

from tflite_forge.cli.common import DIST_HELP, forge_task, is_dry

RESULT_MESSAGES = {
    "published": "Published: {url}",
    "already published": "Already published, with identical assets: {url}",
    "draft": "Saved as a draft: {url}\nIts download URLs work after you rerun this command without --draft.",
}


@forge_task(
    "Ship",
    help={
        "tag": "The release's Git tag, such as v2.22.0-1.",
        "repo": "The repository, as OWNER/NAME.",
        "api_url": "https://HOST/api/v3 for GitHub Enterprise, https://HOST/api/v1 for Gitea or Forgejo.",
        "commit": "The commit or branch to tag, if the tag does not exist. Default: the default branch.",
        "draft": "Upload and verify the assets, but do not publish the release.",
        "dist": DIST_HELP,
        "target": "Release only this subdirectory of --dist, such as ios-dynamic.",
        "allow_selective": "Accept a build that has only some operators.",
        "allow_no_simulator": "Accept an iOS build for devices only.",
    },
    iterable=["target"],
)
def release(
    context: Context,
    tag: str = "",
    repo: str = "",
    api_url: str = "",
    commit: str = "",
    draft: bool = False,
    dist: str = "dist",
    target: list[str] | None = None,
    allow_selective: bool = False,
    allow_no_simulator: bool = False,
) -> None:
    """Audit dist/, stage dist/release/, upload it and publish. With --dry, only stage."""
    from tflite_forge.cli.outputs import print_file_table
    from tflite_forge.cli.progress import open_progress_reporter
    from tflite_forge.core.http import Client
    from tflite_forge.release.api import create_release_api
    from tflite_forge.release.builds import ReleaseSelection
    from tflite_forge.release.destination import parse_destination, read_token
    from tflite_forge.release.stage import stage_release
    from tflite_forge.release.upload import upload_release

    release_destination = parse_destination(tag, repo, api_url, os.environ)
    server = release_destination.server
    token = "" if is_dry(context) else read_token(server, os.environ)
    selection = ReleaseSelection(target or (), allow_selective, allow_no_simulator)
    staging_result = stage_release(Path(dist).expanduser(), release_destination, selection)
    for warning in staging_result.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    staged_release = staging_result.release
    print_file_table(f"Audited and staged in {staged_release.directory}:", "Asset", staged_release.files)
    if is_dry(context):
        print(f"Nothing was uploaded. Without --dry, the destination is {release_destination.page_url}")
        return
    with open_progress_reporter() as reporter:
        api = create_release_api(Client(token, server.token_urls, reporter.warn), release_destination)
        upload_result = upload_release(
            api, staged_release, publish=not draft, commit=commit, reporter=reporter
        )
    print(RESULT_MESSAGES[upload_result.state].format(url=upload_result.url))
