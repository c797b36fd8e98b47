"""The registry, which finds plugins through entry points and their parts by name."""

import pkgutil
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache
from importlib import metadata, util
from pathlib import Path
from typing import Any

import pluggy

from czsl_core.common.errors import UserError, did_you_mean, first_line
from czsl_core.common.files import real_path
from czsl_core.plugins import hooks
from czsl_core.plugins.hooks import KINDS, PLUGIN_API, Registration, Setting

INSTALL_ADVICE = (
    "Install the czsl bundle, or the package that 'Installing less' in the manual names."
)
_RESERVED_TABLES = (*KINDS, "parts", "paths", "versions", "when", "extends", "optional", "format")


@dataclass(frozen=True)
class Entry:
    """A registration, the package that made it and, once chosen, the VALUE of `NAME:VALUE`."""

    registration: Registration
    package: str
    version: str
    value: str | None = None

    @property
    def kind(self) -> str:
        return self.registration.kind

    @property
    def name(self) -> str:
        return self.registration.name

    @property
    def usage(self) -> str:
        return f"{self.name}:NAME" if self.registration.argument else self.name

    @property
    def spec(self) -> str:
        """The shortest `[PACKAGE/]NAME[:VALUE]` that means this entry."""
        shared = len(registry().named(self.kind, self.name)) > 1
        name = f"{self.package}/{self.name}" if shared else self.name
        return f"{name}:{self.value}" if self.value else name

    def path_of(self, value: str, beside: Path = Path()) -> Path | None:
        """Return the file or folder that the VALUE of `NAME:VALUE` means, if it means one."""
        locate = self.registration.locate
        path = locate(value, beside) if locate else beside / Path(value).expanduser()
        return path if path and path.exists() else None

    def load(self) -> Any:
        """Import and return the registered object, or return the path of a recipe or sweep."""
        target = self.registration.target
        if not isinstance(target, str):
            return target
        try:
            return pkgutil.resolve_name(target)
        except Exception as error:
            raise UserError(
                f"The {self.kind} '{self.name}' of {self.package} cannot be imported: "
                f"{first_line(error)}"
            ) from error


class Registry:
    """What every plugin registers. Two packages may claim a name; neither hides the other."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.failures: dict[str, str] = {}
        self.settings: dict[str, tuple[Setting, str]] = {}
        """By key, each setting that a plugin adds, and that plugin's package."""
        self.shipped: set[str] = set()
        """The packages that are czsl's own. Their entry modules set `CZSL_SHIPPED`."""
        self.sources: dict[str, bytes] = {}
        """The code of each plugin file as it was run, by its package."""

    def add_installed(self) -> None:
        # One by one: pluggy's own loader stops at the first failure and skips duplicate names.
        for point in sorted(metadata.entry_points(group="czsl"), key=lambda p: p.name):
            version = point.dist.version if point.dist else "unknown"
            try:
                if (spec := util.find_spec(point.module)) and Path(spec.origin or "").is_file():
                    refuse_newer_api(point.name, declared_api(Path(spec.origin or "").read_bytes()))
                self.add_plugin(point.load(), point.name, version)
            except UserError as error:
                self.failures[point.name] = str(error)
            except (Exception, SystemExit) as error:
                self.failures[point.name] = f"{type(error).__name__}: {first_line(error)}"

    def add_plugin(self, module: object, package: str, version: str) -> None:
        """Add all that a plugin's entry module registers, or nothing if any of it is wrong."""
        refuse_newer_api(package, getattr(module, "CZSL_API", PLUGIN_API))
        manager = pluggy.PluginManager("czsl")
        manager.add_hookspecs(hooks)
        manager.register(module, package)
        manager.check_pending()
        if not any(hook.get_hookimpls() for hook in vars(manager.hook).values()):
            raise UserError(f"{package} has no function czsl_register marked with @hookimpl.")
        offered = [each for result in manager.hook.czsl_register() for each in result]
        settings = [each for result in manager.hook.czsl_settings() for each in result]
        self._check_settings(settings, package := _package_name(package))
        self.add(offered, package, version)
        self.settings |= {each.key: (each, package) for each in settings}
        if getattr(module, "CZSL_SHIPPED", False):
            self.shipped.add(package)

    def _check_settings(self, settings: list[Setting], package: str) -> None:
        taken = {name: owner for s, owner in self.settings.values() for name in (s.key, s.flag)}
        for each in settings:
            if not isinstance(each, Setting):
                raise UserError(f"czsl_settings of {package} must give Settings, not {each!r}.")
            found = re.fullmatch(r"([a-z]\w*)\.[a-z]\w*", each.key)
            if not found or found[1] in _RESERVED_TABLES:
                raise UserError(f"'{each.key}' cannot name a setting. Write {package}.NAME.")
            if each.flag and not re.fullmatch(r"--[a-z][a-z0-9-]*", each.flag):
                raise UserError(f"'{each.flag}' is no flag. Write it as in --my-flag.")
            for name in filter(None, (each.key, each.flag)):
                if name in taken:
                    raise UserError(f"{package} adds {name}, which {taken[name]} has already.")
                taken[name] = package

    def add(self, offered: list[Registration], package: str, version: str) -> None:
        package = _package_name(package)
        taken = {(e.kind, e.name) for e in self.entries if e.package == package}
        for each in offered:
            if not isinstance(each, Registration):
                raise UserError(
                    f"czsl_register of {package} must give Registrations, not {each!r}."
                )
            if each.kind not in KINDS:
                raise UserError(f"Unknown kind '{each.kind}'. {did_you_mean(each.kind, KINDS)}")
            if each.name in ("", "none") or set(each.name) & set("./:= "):
                raise UserError(
                    f"'{each.name}' cannot name a {each.kind}. Use letters, digits and dashes."
                )
            if (each.kind, each.name) in taken:
                raise UserError(f"{package} registers the {each.kind} '{each.name}' twice.")
            taken.add((each.kind, each.name))
        self.entries += [Entry(each, package, version) for each in offered]

    def remove(self, package: str, kind: str | None = None, name: str | None = None) -> None:
        """Forget a package's registrations and settings, or one registration."""
        if kind is None:
            self.settings = {k: each for k, each in self.settings.items() if each[1] != package}
        self.entries = [
            e
            for e in self.entries
            if e.package != _package_name(package) or (kind and (e.kind, e.name) != (kind, name))
        ]

    def of_kind(self, kind: str) -> list[Entry]:
        if kind not in KINDS:
            raise UserError(f"Unknown kind '{kind}'. {did_you_mean(kind, KINDS)}")
        return [entry for entry in self.entries if entry.kind == kind]

    def named(self, kind: str, name: str) -> list[Entry]:
        """Return the entries that `NAME` or `PACKAGE/NAME` can mean."""
        package, _, bare = name.rpartition("/")
        package = _package_name(package)
        return [e for e in self.of_kind(kind) if e.name == bare and package in ("", e.package)]

    def find(self, kind: str, spec: str) -> Entry:
        """Return the one entry that `[PACKAGE/]NAME[:VALUE]` means, or raise `UserError`."""
        name, _, value = spec.partition(":")
        found = self.named(kind, name)
        if not found:
            found = [e for e in self.of_kind(kind) if (a := e.registration.accepts) and a(spec)]
            value = spec
        if not found:
            raise UserError(self._unknown(kind, name))
        if len(found) > 1:
            choices = " or ".join(f"'{entry.package}/{entry.name}'" for entry in found)
            raise UserError(f"Several packages offer the {kind} '{name}'. Say which: {choices}.")
        entry = found[0]
        if value and not entry.registration.argument:
            raise UserError(f"The {kind} '{name}' takes nothing after a colon.")
        if value and (path := entry.path_of(value)):
            value = str(path.absolute())
        return replace(entry, value=value or None)

    def qualify_name(self, package: str, kind: str, spec: str) -> str:
        """Return `spec` as PACKAGE/NAME if several packages claim the name.

        The claim of `package` wins, or else that of czsl's own packages.
        """
        claims = {entry.package for entry in self.named(kind, spec.partition(":")[0])}
        meant = claims & {package} or claims & self.shipped
        return f"{meant.pop()}/{spec}" if len(claims) > 1 and len(meant) == 1 else spec

    def defaults(self, kind: str, traits: Collection[str] = ()) -> list[Entry]:
        """Return the default parts of a kind for a backbone with `traits`, best first."""
        offered = [e for e in self.of_kind(kind) if e.registration.default_rank > 0]
        if kind != "backbone":
            offered = [e for e in offered if set(e.registration.traits) <= set(traits)]
        if not offered:
            raise UserError(f"No default is installed for --{kind}, so name one.{self.advice()}")
        return sorted(
            offered, key=lambda e: (-e.registration.default_rank, e.package not in self.shipped)
        )

    def missing_package(self, package: str, who: str) -> UserError:
        """Return the error for something that needs a package which is absent or failed to load."""
        if package in self.failures:
            return UserError(
                f"{who} needs {package}, which failed to load ({self.failures[package]})."
            )
        return UserError(f"{who} needs {package}, which is not installed. {INSTALL_ADVICE}")

    def flags(self) -> dict[str, Setting]:
        """Return the plugins' settings that have a flag, by their Python keywords."""
        return {each.keyword: each for each, _ in self.settings.values() if each.flag}

    def package_of(self, file: Path) -> str | None:
        """Return the package that registers a recipe's or a sweep's file."""
        files = (e for e in self.entries if isinstance(e.registration.target, Path))
        return next((e.package for e in files if real_path(e.load()) == real_path(file)), None)

    def _unknown(self, kind: str, name: str) -> str:
        known = [entry.usage for entry in self.of_kind(kind)]
        message = f"Unknown {kind} '{name}'. {did_you_mean(name, known)}"
        for entry in self.entries:
            if entry.name == name:
                message += f" '{name}' is registered as: {entry.kind}."
        return message + self.advice()

    def advice(self) -> str:
        """Return sentences on the plugins that failed to load, or that may not be installed."""
        failed = (
            f" The plugin {name} failed to load ({why})." for name, why in self.failures.items()
        )
        core = metadata.entry_points(group="czsl", name="czsl_core")
        is_bundle = any(point.dist and point.dist.name == "czsl" for point in core)
        return "".join(failed) or ("" if is_bundle else f" {INSTALL_ADVICE}")


def declared_api(source: bytes) -> int:
    """Read `CZSL_API` without running the module, whose imports may need a newer czsl."""
    found = re.search(rb"^(?:\xef\xbb\xbf)?CZSL_API\b[^=\n]*=\s*(\d+)", source, re.MULTILINE)
    return int(found[1]) if found else PLUGIN_API


def refuse_newer_api(package: str, api: object) -> None:
    if not isinstance(api, int):
        raise UserError(f"CZSL_API of {package} must be a whole number, such as {PLUGIN_API}.")
    if api > PLUGIN_API:
        raise UserError(
            f"{package} is written for plugin API {api}, and this czsl has {PLUGIN_API}. "
            "Upgrade czsl."
        )


def _package_name(name: str) -> str:
    return name.lower().replace("-", "_")


@cache
def registry() -> Registry:
    """Return this process's registry, loading the installed plugins on first use."""
    found = Registry()
    found.add_installed()
    return found


def get_part(kind: str, name: str) -> Any:
    """Return the class registered as `name` under `kind` (one of `KINDS`), to wrap or subclass."""
    return registry().find(kind, name).load()


def list_parts(kind: str, name: str | None = None) -> list[Entry]:
    """Return what is registered of a kind, without importing it.

    Args:
        kind: One of `KINDS`.
        name: Only what this `NAME` or `PACKAGE/NAME` can mean.
    """
    return registry().of_kind(kind) if name is None else registry().named(kind, name)
