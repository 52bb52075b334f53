"""An environment for Harbor: `harbor run --env boxfleet.harbor:BoxfleetEnvironment ...`."""

import tomllib
from pathlib import Path

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import (
    EnvironmentCapabilities,
    EnvironmentResourceCapabilities,
)

from boxfleet import AsyncBox, AsyncFleet, ProgramMissing

_MIB = 1 << 20
_TTL_SECONDS = 3600  # an agent outside the box may think for long between two commands


class BoxfleetEnvironment(BaseEnvironment):
    _fleet: AsyncFleet | None = None
    _box: AsyncBox | None = None

    @staticmethod
    def type() -> str:
        return "boxfleet"

    @property
    def capabilities(self) -> EnvironmentCapabilities:
        return EnvironmentCapabilities(
            disable_internet=True,
            docker_compose=True,
            gpus=True,
            network_allowlist=True,
            network_allowlist_hostnames=True,
            network_allowlist_wildcard_hostnames=True,
        )

    @classmethod
    def resource_capabilities(cls) -> EnvironmentResourceCapabilities:
        return EnvironmentResourceCapabilities(
            cpu_limit=True, memory_limit=True, fractional_cpus=True
        )

    def _has_dockerfile(self) -> bool:
        return Path(self.environment_dir, "Dockerfile").is_file()

    def _has_compose_file(self) -> bool:
        return Path(self.environment_dir, "docker-compose.yaml").is_file()

    def _validate_definition(self) -> None:
        if self._has_compose_file():
            if Path(self.environment_dir).name != "environment":
                raise ValueError(
                    "this adapter cannot run a verifier's sidecars; use `boxfleet run`"
                )
            # boxfleet would set up the first step, and then Harbor would do so again.
            settings = Path(self.environment_dir).parent / "task.toml"
            if tomllib.loads(settings.read_text(encoding="utf-8-sig")).get("steps"):
                raise ValueError(
                    "this adapter rejects a task with both sidecars and steps; use `boxfleet run`"
                )
        elif not self.task_env_config.docker_image and not self._has_dockerfile():
            raise FileNotFoundError(f"{self.environment_dir} has no Dockerfile, and names no image")

    @property
    def _live(self) -> AsyncBox:
        if self._box is None:
            raise RuntimeError("the environment has not been started")
        return self._box

    async def start(self, force_build: bool) -> None:
        self._fleet = AsyncFleet()
        start = self._start_task if self._has_compose_file() else self._start_image
        self._box = await start(self._fleet, force_build)
        logs = ["/logs/agent", "/logs/verifier", "/logs/artifacts"]
        await self.ensure_dirs([*logs, *self._mount_targets(writable_only=True)])
        await self._upload_environment_dir_after_start()

    async def _start_task(self, fleet: AsyncFleet, force_build: bool) -> AsyncBox:
        """boxfleet reads the task's folder itself, with its sidecars. Harbor still verifies."""
        flags = ["--build"] if force_build and self._has_dockerfile() else []
        if self._effective_cpus:
            flags.append(f"--cpus={self._effective_cpus}")
        if self._effective_memory_mb:
            flags.append(f"--memory={self._effective_memory_mb}m")
        return await fleet.task(Path(self.environment_dir).parent, *flags, ttl_seconds=_TTL_SECONDS)

    async def _start_image(self, fleet: AsyncFleet, force_build: bool) -> AsyncBox:
        config = self.task_env_config
        builds = self._has_dockerfile() and (force_build or not config.docker_image)
        return await fleet.box(
            None if builds else config.docker_image,
            build=self.environment_dir if builds else None,
            cpus=self._effective_cpus or 1,
            memory_bytes=(self._effective_memory_mb or 2048) * _MIB,
            disk_bytes=(self._effective_storage_mb or 0) * _MIB,
            gpus=config.gpus or 0,
            gpu_types=config.gpu_types or [],
            ttl_seconds=_TTL_SECONDS,
            dir=config.workdir,
            env=self._startup_env(),
            entrypoint=True,
            network=self._network_is_public,
            allow=self.network_policy.allowed_hosts if self._network_is_allowlist else [],
        )

    async def stop(self, delete: bool) -> None:
        """A box that is not deleted ends at its time to live."""
        box, fleet, self._box, self._fleet = self._box, self._fleet, None, None
        try:
            if box is not None and delete:
                await box.delete()
        finally:
            if fleet is not None:
                await fleet.close()

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        await self._live.upload(source_path, target_path)

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        await self._live.upload(source_dir, target_dir)

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        await self._live.download(source_path, target_path)

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        await self._live.download(source_dir, target_dir)

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        chosen = self._resolve_user(user)
        try:
            result = await self._live.exec(
                ["bash", "-c", command],
                timeout=timeout_sec,
                dir=cwd,
                user=None if chosen is None else str(chosen),
                env=self._merge_env(env),
            )
        except ProgramMissing as missing:
            return ExecResult(stdout="", stderr=str(missing), return_code=127)
        if result.timed_out:
            raise RuntimeError(f"Command timed out after {timeout_sec} seconds")
        return ExecResult(stdout=result.stdout, stderr=result.stderr, return_code=result.exit_code)
