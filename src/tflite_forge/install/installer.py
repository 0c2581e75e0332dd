"""Selecting, fetching and checking builds, and only then changing the project."""

import os
import re
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from tflite_forge.audit.project_rules.installation import check_pods
from tflite_forge.core.command import FORGE
from tflite_forge.core.errors import InputError, VerificationError, format_truncated_list
from tflite_forge.core.progress import Reporter
from tflite_forge.core.versions import parse_version
from tflite_forge.dist.build_output import BuildOutput
from tflite_forge.install import checks, selection, struct_padding
from tflite_forge.install.adapters import create_adapter, open_project
from tflite_forge.install.adapters.base import ProjectAdapter
from tflite_forge.install.integrations import gradle
from tflite_forge.install.plan import InstallPlan
from tflite_forge.install.reinstall import Reinstaller
from tflite_forge.install.report import InstallResult, execute_plan
from tflite_forge.install.source import ReleaseSource, is_url, open_source
from tflite_forge.projects.facts import ProjectFacts
from tflite_forge.projects.flutter import DEFAULT_PLUGIN
from tflite_forge.projects.installed_state import list_damaged_files
from tflite_forge.projects.lockfile import (
    BINDINGS_KEY,
    LOCK_FILENAME,
    PLUGIN_COPY_KEY,
    InstalledComponent,
    InstalledRelease,
)

type _SourceOpener = Callable[[str], ReleaseSource]


@dataclass(frozen=True, kw_only=True)
class InstallRequest:
    directory: Path
    release: str = ""
    """A URL or a directory. An empty string restores what the lock file records."""
    platforms: Sequence[str] = ()
    linkage: str = ""
    plugin_name: str = DEFAULT_PLUGIN
    is_vendored: bool = False
    ignored_rules: frozenset[str] = frozenset()
    is_dry: bool = False


@dataclass(frozen=True)
class _Job:
    """The installation of one build in one project."""

    adapter: ProjectAdapter
    source: ReleaseSource
    build: BuildOutput
    is_vendored: bool
    is_new: bool
    """False for a build that the lock file records, and that has already been checked against the project."""


def install_release(request: InstallRequest, reporter: Reporter) -> InstallResult:
    adapter, plan = open_project(request.directory, request.plugin_name, request.is_dry)
    project_root = adapter.project.root
    if not request.release:
        _validate_restore_request(plan, request)
        adapter = _select_locked_app(plan, adapter)
        if _check_installed_state(plan, adapter):
            return execute_plan(plan, project_root, list(map(str, plan.lock.releases)), request.is_dry)
    with tempfile.TemporaryDirectory(prefix="tflite-forge-") as name:
        scratch_directory = Path(name)
        releases = _plan_installation(
            plan,
            adapter,
            request,
            lambda location: open_source(location, scratch_directory, reporter),
            scratch_directory,
        )
        if plan.changes.pending_contents:
            plan.next_steps.append(f"Commit the changes, with {LOCK_FILENAME}.")
        return execute_plan(plan, project_root, releases, request.is_dry)


def _validate_restore_request(plan: InstallPlan, request: InstallRequest) -> None:
    if not plan.lock.components:
        reason = f"there is no {LOCK_FILENAME} to restore from"
    elif request.platforms or request.linkage or request.is_vendored or request.ignored_rules:
        reason = "the other options need one"
    else:
        return
    raise InputError(
        f"--release is missing, and {reason}.",
        f"Pass it, as in `{FORGE} install --release dist --into ../my_app`.",
    )


def _select_locked_app(plan: InstallPlan, adapter: ProjectAdapter) -> ProjectAdapter:
    """Return an adapter for an app of the lock file, which matters at the root of a workspace."""
    app_name = plan.changes.get_name(adapter.project.root)
    if app_name not in plan.lock.apps:
        app_name = min(plan.lock.apps, default=app_name)
    plugin_name = plan.lock.plugin.name if plan.lock.plugin else adapter.project.plugin_name
    return create_adapter(replace(adapter.project, root=plan.root / app_name, plugin_name=plugin_name))


def _check_installed_state(plan: InstallPlan, adapter: ProjectAdapter) -> bool:
    """Add a note for each difference between the project and its lock file.

    Return whether all files match.
    """
    damaged_names = [name for names in list_damaged_files(plan.root, plan.lock).values() for name in names]
    if damaged_names:
        plan.notes.append(
            f"These files did not match {LOCK_FILENAME}: {format_truncated_list(damaged_names)}."
        )
    if damaged_names or plan.adopted_keys:
        return False
    with suppress(InputError):  # Before the app's packages are fetched, it has no pods to check.
        for finding in check_pods(ProjectFacts(adapter.project)):
            plan.notes.append(f"{finding.message} [{finding.rule}]")
            plan.next_steps.append(finding.fix)
    return True


def _plan_installation(
    plan: InstallPlan,
    adapter: ProjectAdapter,
    request: InstallRequest,
    open_location: _SourceOpener,
    scratch_directory: Path,
) -> list[str]:
    """Return the installed releases. The plan refers to files in `scratch_directory` until it is applied."""
    is_restore = not request.release
    old_components = {key: component for key, component in plan.lock.components.items() if component.release}
    jobs = {} if is_restore else _create_new_jobs(plan, adapter, request, open_location(request.release))
    plugin = adapter.get_plugin(plan)
    recopy_source = plugin.find_recopy_source(is_restore) if plugin else None
    copy_prefix = f"{plan.lock.plugin.copy_directory}/" if plan.lock.plugin else ""
    for key, component in old_components.items():
        is_in_copy = any(name.startswith(copy_prefix) for name in component.paths)
        if key not in jobs and (is_restore or (recopy_source and is_in_copy)):
            jobs[key] = _create_locked_job(plan, adapter, component, open_location)

    reinstaller = Reinstaller(plan, adapter.project.plugin_name, is_restore)
    for key in (BINDINGS_KEY, *jobs):
        reinstaller.revert_component(key)
    if plugin and recopy_source:
        reinstaller.revert_component(PLUGIN_COPY_KEY)
        plugin.copy_from(recopy_source)
        with plan.collect_errors():
            reinstaller.reconcile_component(PLUGIN_COPY_KEY)
    releases = []
    for index, (key, job) in enumerate(jobs.items()):
        with plan.collect_errors():
            release = _plan_job(
                plan, reinstaller, key, job, request.ignored_rules, scratch_directory / str(index)
            )
            releases.append(str(release))
            if key in old_components and (old_release := old_components[key].release):
                plan.notes.extend(_describe_upgrade(old_release, release))
    with reinstaller.record_component(BINDINGS_KEY, InstalledComponent()):
        adapter.plan_bindings(plan)
    plan.lock.apps.append(plan.changes.get_name(adapter.project.root))
    plan.write_lock()
    plan.validate_changes()
    return releases


def _create_new_jobs(
    plan: InstallPlan, adapter: ProjectAdapter, request: InstallRequest, source: ReleaseSource
) -> dict[str, _Job]:
    builds = selection.select_builds(source.builds, adapter, request.platforms, request.linkage)
    if other_targets := [build.target for build in source.builds if build not in builds]:
        plan.notes.append(f"These builds of the release were not selected: {', '.join(other_targets)}.")
    if any(build.has_java and not gradle.has_required_libraries(build) for build in source.builds):
        plan.notes.append(gradle.BUILD_REQUIREMENT)
    unserved_systems = sorted(adapter.list_systems() - {build.platform.name for build in builds})
    if unserved_systems and not request.platforms:
        plan.notes.append(
            f"The release has no installable build for {', '.join(unserved_systems)}, "
            "so the project keeps its current runtime there."
        )
    jobs = {}
    for build in builds:
        app_name = _get_component_app(plan, adapter, build)
        key = f"{app_name}/{build.platform.name}" if app_name else build.platform.name
        jobs[key] = _Job(adapter, source, build, request.is_vendored, is_new=True)
    return jobs


def _get_component_app(plan: InstallPlan, adapter: ProjectAdapter, build: BuildOutput) -> str:
    """In a workspace, frameworks go into the shared plugin, and every other build goes into one app."""
    is_shared = build.has_frameworks or adapter.project.root == plan.root
    return "" if is_shared else plan.changes.get_name(adapter.project.root)


def _create_locked_job(
    plan: InstallPlan, adapter: ProjectAdapter, component: InstalledComponent, open_location: _SourceOpener
) -> _Job:
    release = component.release
    assert release
    source = open_location(release.source if is_url(release.source) else str(plan.root / release.source))
    build = next((build for build in source.builds if build.target == release.target), None)
    if not build or _map_archive_hashes(build) != release.archives:
        raise VerificationError(
            f"{release.source} no longer has the {release.target} that {LOCK_FILENAME} records.",
            "To install what it has now, pass it to --release.",
        )
    if not build.has_frameworks:
        adapter = create_adapter(replace(adapter.project, root=plan.root / component.app))
    return _Job(adapter, source, build, release.is_vendored, is_new=False)


def _plan_job(
    plan: InstallPlan,
    reinstaller: Reinstaller,
    key: str,
    job: _Job,
    ignored_rules: frozenset[str],
    scratch_directory: Path,
) -> InstalledRelease:
    adapter = job.adapter
    if job.is_new and job.build.has_frameworks:
        adapter.check_frameworks(plan, job.build)
    build = job.source.fetch_build(job.build, scratch_directory)
    if job.is_vendored:
        build = replace(build, downloads={})
    checks.audit_build(plan, build, adapter.profile_name)
    if job.is_new:
        checks.check_models(plan, build, adapter.list_models(plan, build), ignored_rules)
    release = InstalledRelease(
        source=_format_location(plan.root, job.source.location),
        tag=job.source.tag,
        target=build.target,
        runtime_version=build.manifest.runtime_version,
        is_vendored=not build.downloads,
        archives=_map_archive_hashes(build),
        libraries=list(build.library_names),
        layouts=struct_padding.read_layouts(build),
    )
    component = InstalledComponent(release=release, app=_get_component_app(plan, adapter, build))
    with reinstaller.record_component(key, component):
        if download_directory := adapter.plan_installation(plan, build):
            component.download_directories = [plan.changes.get_name(download_directory)]
    return release


def _map_archive_hashes(build: BuildOutput) -> dict[str, str]:
    names = {build.aar_filename, *(library.archive for library in build.manifest.libraries)}
    return {name: file.sha256 for name, file in sorted(build.manifest.files.items()) if name in names}


def _format_location(root: Path, location: str | Path) -> str:
    """Return a URL unchanged, and a directory relative to `root` if both are on one drive."""
    if isinstance(location, str):
        return location
    directory = location.resolve()
    return Path(os.path.relpath(directory, root) if directory.drive == root.drive else directory).as_posix()


def _describe_upgrade(old: InstalledRelease, new: InstalledRelease) -> list[str]:
    def compute_order(release: InstalledRelease) -> tuple[int, ...]:
        tag_numbers = re.findall(r"[0-9]{1,9}", release.tag) if old.tag and new.tag else []
        return *parse_version(release.runtime_version), *map(int, tag_numbers)

    if old.archives == new.archives:
        return []
    warning = "This is a downgrade: " if compute_order(new) < compute_order(old) else ""
    notes = [f"{warning}{new} replaces {old}."]
    if removed_names := sorted({*old.libraries} - {*new.libraries}):
        notes.append(f"The new release does not have {', '.join(removed_names)}.")
    if added_names := sorted({*new.libraries} - {*old.libraries}):
        notes.append(f"The new release adds {', '.join(added_names)}.")
    return notes
