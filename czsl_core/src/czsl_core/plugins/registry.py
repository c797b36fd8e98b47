"""The registry, which finds plugins through entry points and their parts by name."""

import pkgutil
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cache
from importlib import metadata, util
from pathlib import Path
from typing import Any

import pluggy

from czsl_core.common.errors import UnknownName, UserError, did_you_mean, first_line
from czsl_core.common.files import real_path
from czsl_core.plugins import hooks
from czsl_core.plugins.hooks import KINDS, PART_KINDS, PLUGIN_API, Registration, Setting
from czsl_core.plugins.shipped import COMMAND_PACKAGES, DEFAULT_PACKAGES, package_not_found

INSTALL_ADVICE = (
    "Install the czsl bundle, or the package that 'Installing less' in the manual names."
)
_HOW_TO_INSTALL = "See 'Installing less' in the manual."
_RECIPE_KEYS = ("parts", "paths", "versions", "when", "extends", "needs", "optional", "format")
_RESERVED_TABLES = (*KINDS, *_RECIPE_KEYS)


@dataclass(frozen=True)
class Entry:
    """A registration, together with the package that made it."""

    registration: Registration
    """What the package registered."""
    package: str
    """The package's name."""
    version: str
    """The package's version."""
    value: str | None = None
    """The VALUE, if the user chose this entry as `NAME:VALUE`."""

    @property
    def kind(self) -> str:
        """One of `KINDS`, such as "composer"."""
        return self.registration.kind

    @property
    def name(self) -> str:
        """The registered name, such as "cross-entropy"."""
        return self.registration.name

    @property
    def usage(self) -> str:
        """The name as listings show it, with `:NAME` if it takes a value."""
        return f"{self.name}:NAME" if self.registration.argument else self.name

    @property
    def spec(self) -> str:
        """The shortest `[PACKAGE/]NAME[:VALUE]` that means this entry."""
        spec = self.name
        if len(registry().named(self.kind, self.name)) > 1:
            spec = f"{self.package}/{spec}"
        if self.value:
            spec = f"{spec}:{self.value}"
        return spec

    def path_of(self, value: str, beside: Path = Path()) -> Path | None:
        """Return the existing file or folder that the VALUE of `NAME:VALUE` means, or None."""
        if self.registration.locate:
            path = self.registration.locate(value, beside)
        else:
            path = beside / Path(value).expanduser()
        return path if path and path.exists() else None

    def check_needs(self) -> None:
        """Raise `UserError` if a package in the registration's `needs` is missing."""
        registry().require(self.registration.needs, _subject(self.kind, self.name))

    def load(self) -> Any:
        """Import and return the registered object, or return the path of a recipe or sweep."""
        # A part's needs are checked when a new run chooses it. Listing its options needs nothing.
        if self.kind not in PART_KINDS:
            self.check_needs()
        target = self.registration.target
        if not isinstance(target, str):
            return target
        try:
            return pkgutil.resolve_name(target)
        except Exception as error:
            missing = package_not_found(error)
            if missing:
                who = f"{_subject(self.kind, self.name)} of {self.package}"
                raise registry().missing_package(missing, who) from error
            raise UserError(
                f"The {self.kind} '{self.name}' of {self.package} cannot be imported: "
                f"{first_line(error)}"
            ) from error


class Registry:
    """Everything that plugins register. Two packages may use one name; neither hides the other."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.failures: dict[str, str] = {}
        """The reason why each broken plugin failed to load, by its package."""
        self.settings: dict[str, tuple[Setting, str]] = {}
        """By key, each setting that a plugin adds, and that plugin's package."""
        self.shipped: set[str] = set()
        """The packages that are czsl's own. Their entry modules set `CZSL_SHIPPED`."""
        self.sources: dict[str, bytes] = {}
        """The code of each plugin file as it was run, by its package."""

    def add_installed(self) -> None:
        """Load every package that has a `czsl` entry point, and record those that fail."""
        # One by one: pluggy's own loader stops at the first failure and skips duplicate names.
        for point in sorted(metadata.entry_points(group="czsl"), key=lambda p: p.name):
            version = point.dist.version if point.dist else "unknown"
            try:
                spec = util.find_spec(point.module)
                if spec and spec.origin and Path(spec.origin).is_file():
                    refuse_newer_api(point.name, declared_api(Path(spec.origin).read_bytes()))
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
        package = _package_name(package)
        self._check_settings(settings, package)
        self.add(offered, package, version)
        self.settings |= {each.key: (each, package) for each in settings}
        if getattr(module, "CZSL_SHIPPED", False):
            self.shipped.add(package)

    def _check_settings(self, settings: list[Setting], package: str) -> None:
        owners: dict[str | None, str] = {}
        for setting, owner in self.settings.values():
            owners[setting.key] = owner
            owners[setting.flag] = owner
        for each in settings:
            if not isinstance(each, Setting):
                raise UserError(f"czsl_settings of {package} must give Settings, not {each!r}.")
            found = re.fullmatch(r"([a-z]\w*)\.[a-z]\w*", each.key)
            if not found or found[1] in _RESERVED_TABLES:
                raise UserError(f"'{each.key}' cannot name a setting. Write {package}.NAME.")
            if each.flag and not re.fullmatch(r"--[a-z][a-z0-9-]*", each.flag):
                raise UserError(f"'{each.flag}' is not a valid flag. Write it as in --my-flag.")
            for name in filter(None, (each.key, each.flag)):
                if name in owners:
                    raise UserError(f"{package} adds {name}, which {owners[name]} has already.")
                owners[name] = package

    def add(self, offered: list[Registration], package: str, version: str) -> None:
        """Add a package's registrations, or none of them if one is wrong."""
        package = _package_name(package)
        taken = {(entry.kind, entry.name) for entry in self.entries if entry.package == package}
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
            if isinstance(each.needs, str):
                raise UserError(
                    f"The needs of the {each.kind} '{each.name}' must be a tuple of packages, as "
                    f"in needs=({each.needs!r},)."
                )
            if (each.kind, each.name) in taken:
                raise UserError(f"{package} registers the {each.kind} '{each.name}' twice.")
            taken.add((each.kind, each.name))
        self.entries += [Entry(each, package, version) for each in offered]

    def remove(self, package: str, kind: str | None = None, name: str | None = None) -> None:
        """Forget a package's registrations and settings, or one registration."""
        package = _package_name(package)
        if kind is not None:
            removed = (package, kind, name)
            self.entries = [e for e in self.entries if (e.package, e.kind, e.name) != removed]
            return
        self.entries = [entry for entry in self.entries if entry.package != package]
        self.settings = {
            key: (setting, owner)
            for key, (setting, owner) in self.settings.items()
            if owner != package
        }

    def of_kind(self, kind: str) -> list[Entry]:
        """Return the entries of one of `KINDS`."""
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
            found = [entry for entry in self.of_kind(kind) if _accepts(entry, spec)]
            value = spec
        if not found:
            raise self._not_found(kind, name)
        if len(found) > 1:
            choices = " or ".join(f"'{entry.package}/{entry.name}'" for entry in found)
            raise UserError(f"Several packages offer the {kind} '{name}'. Say which: {choices}.")
        entry = found[0]
        if value and not entry.registration.argument:
            raise UserError(f"The {kind} '{name}' takes nothing after a colon.")
        if not value:
            return entry
        path = entry.path_of(value)
        if path:
            value = str(path.absolute())
        return replace(entry, value=value)

    def qualify_name(self, package: str, kind: str, spec: str) -> str:
        """Return `spec` as PACKAGE/NAME if several packages register the name.

        The name means the entry of `package` if it has one, and otherwise that of czsl's own.
        """
        owners = {entry.package for entry in self.named(kind, spec.partition(":")[0])}
        if len(owners) <= 1:
            return spec
        if package in owners:
            return f"{package}/{spec}"
        shipped = owners & self.shipped
        if len(shipped) == 1:
            return f"{shipped.pop()}/{spec}"
        return spec

    def defaults(self, kind: str, traits: Collection[str] = ()) -> list[Entry]:
        """Return the default parts of a kind for a backbone with `traits`, best first."""
        offered = [e for e in self.of_kind(kind) if e.registration.default_rank > 0]
        if kind != "backbone":
            offered = [e for e in offered if set(e.registration.traits) <= set(traits)]
        if not offered:
            if kind in DEFAULT_PACKAGES:
                self.require([DEFAULT_PACKAGES[kind]], f"A run that does not give --{kind}")
            raise UserError(f"No default is installed for --{kind}, so name one.{self.advice()}")
        return sorted(
            offered, key=lambda e: (-e.registration.default_rank, e.package not in self.shipped)
        )

    def has_package(self, package: str) -> bool:
        """Return whether a package is installed and has loaded."""
        loaded = {entry.package for entry in self.entries}
        loaded.update(owner for _, owner in self.settings.values())
        return _package_name(package) in loaded

    def require(self, packages: Iterable[str], who: str) -> None:
        """Raise `UserError` unless all these packages are installed and have loaded.

        Args:
            packages: Names such as "czsl_clip".
            who: What needs them, as the subject of a sentence: "The recipe 'mine'".
        """
        missing = sorted({_package_name(each) for each in packages if not self.has_package(each)})
        failed = [package for package in missing if package in self.failures]
        if failed:
            raise self.missing_package(failed[0], who)
        if len(missing) == 1:
            raise self.missing_package(missing[0], who)
        if missing:
            names = f"{', '.join(missing[:-1])} and {missing[-1]}"
            raise UserError(f"{who} needs {names}, which are not installed. {_HOW_TO_INSTALL}")

    def missing_package(self, package: str, who: str) -> UserError:
        """Return the error for something that needs a package which is absent or failed to load."""
        if package in self.failures:
            return UserError(
                f"{who} needs {package}, which failed to load ({self.failures[package]})."
            )
        return UserError(f"{who} needs {package}, which is not installed. {_HOW_TO_INSTALL}")

    def flags(self) -> dict[str, Setting]:
        """Return the plugins' settings that have a flag, by their Python keywords."""
        return {each.keyword: each for each, _ in self.settings.values() if each.flag}

    def package_of(self, file: Path) -> str | None:
        """Return the package that registers a recipe's or a sweep's file."""
        file = real_path(file)
        for entry in self.entries:
            target = entry.registration.target
            if isinstance(target, Path) and real_path(target) == file:
                return entry.package
        return None

    def _not_found(self, kind: str, name: str) -> UserError:
        """Return the error for a name that is not registered. It names the package if it can."""
        package, _, bare_name = name.rpartition("/")
        package = _package_name(package)
        if kind == "command" and not package:
            package = COMMAND_PACKAGES.get(name, "")
        # Other text before a slash may be a mistyped path or hub name.
        is_package = re.fullmatch(r"czsl_\w+", package) or package in self.failures
        if is_package and not self.has_package(package):
            return self.missing_package(package, _subject(kind, bare_name))
        known = [entry.usage for entry in self.of_kind(kind)]
        message = f"Unknown {kind} '{name}'. {did_you_mean(name, known)}"
        for entry in self.entries:
            if entry.name == name:
                message += f" '{name}' is registered as: {entry.kind}."
        return UnknownName(message + self.advice(), name)

    def advice(self) -> str:
        """Return sentences on the plugins that failed to load, or that may not be installed."""
        if self.failures:
            return "".join(
                f" The plugin {package} failed to load ({reason})."
                for package, reason in self.failures.items()
            )
        core = metadata.entry_points(group="czsl", name="czsl_core")
        is_bundle = any(point.dist and point.dist.name == "czsl" for point in core)
        return "" if is_bundle else f" {INSTALL_ADVICE}"


def _accepts(entry: Entry, value: str) -> bool:
    accepts = entry.registration.accepts
    return accepts is not None and accepts(value)


def _subject(kind: str, name: str) -> str:
    """Return an entry's name as the subject of a sentence."""
    nouns = {"labels": "label encoder", "words": "word source"}
    return f"The {nouns.get(kind, kind)} '{name}'"


def declared_api(source: bytes) -> int:
    """Read `CZSL_API` without running the module, whose imports may need a newer czsl."""
    found = re.search(rb"^(?:\xef\xbb\xbf)?CZSL_API\b[^=\n]*=\s*(\d+)", source, re.MULTILINE)
    return int(found[1]) if found else PLUGIN_API


def refuse_newer_api(package: str, api: object) -> None:
    """Raise `UserError` if a plugin is written for a later plugin API than this czsl has."""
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
    """Import and return a registered class, so that you can wrap or subclass it.

    Args:
        kind: One of `KINDS`.
        name: `NAME` or `PACKAGE/NAME`.

    Raises:
        UserError: Nothing has this name, or a package that it needs is missing.
    """
    entry = registry().find(kind, name)
    entry.check_needs()
    return entry.load()


def list_parts(kind: str, name: str | None = None) -> list[Entry]:
    """Return what is registered of a kind, without importing it.

    Args:
        kind: One of `KINDS`.
        name: If given, return only the entries with this `NAME` or `PACKAGE/NAME`.
    """
    if name is None:
        return registry().of_kind(kind)
    return registry().named(kind, name)
