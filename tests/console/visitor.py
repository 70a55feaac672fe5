"""A browser without script: it keeps cookies, reads pages and sends their forms."""

from html.parser import HTMLParser


class Page(HTMLParser):
    def __init__(self, response, html):
        super().__init__()
        self.status, self.headers, self.url, self.html = response.status, response.headers, response.url, html
        self.elements, self.forms, self._texts = [], {}, []
        self._fields, self._select = {}, None
        self.feed(html)
        self.text = " ".join("".join(self._texts).split())

    def by_id(self, name):
        return next((attributes for _, attributes in self.elements if attributes.get("id") == name), None)

    def link(self, rel):
        return next((each["href"] for tag, each in self.elements if (tag, each.get("rel")) == ("a", rel)), None)

    def handle_starttag(self, tag, pairs):
        attributes = dict(pairs)
        self.elements.append((tag, attributes))
        self._texts.append("" if tag in ("b", "bdi", "a", "q") else " ")
        sent = "name" in attributes and "disabled" not in attributes
        if tag == "form":
            self._fields = self.forms[attributes.get("id") or attributes.get("action")] = {}
        elif tag == "select":
            self._select = attributes["name"] if sent else None
        elif tag == "input" and sent:
            if attributes.get("type") not in ("checkbox", "radio"):
                self._fields[attributes["name"]] = attributes.get("value", "")
            elif "checked" in attributes:
                self._fields[attributes["name"]] = attributes.get("value", "on")

    def handle_endtag(self, tag):
        self._select = None if tag == "select" else self._select

    def handle_data(self, data):
        self._texts.append(data)
        tag, attributes = self.elements[-1] if self.elements else ("", {})
        is_option = self._select and tag == "option" and data.strip()
        if is_option and ("selected" in attributes or self._select not in self._fields):
            self._fields[self._select] = attributes.get("value", data)


class Visitor:
    def __init__(self, http):
        self.http = http

    async def get(self, path, **options):
        return await self._ask("GET", path, **options)

    async def post(self, path, form, **options):
        return await self._ask("POST", path, data=form, **options)

    async def send(self, path, form):
        """With this visitor's own token, whether or not a page offers the form."""
        door = await self.get("/sign-in")
        return await self.post(path, door.forms.get("/console/sign-out", {}) | form)

    async def save(self, name, changes, page=None):
        """Edits one form of the settings page. None clears a checkbox."""
        form = (page or await self.get("/settings")).forms[name] | changes
        return await self.post("/settings", {field: value for field, value in form.items() if value is not None})

    async def _ask(self, method, path, **options):
        async with self.http.request(method, "/console" + path.removeprefix("/console"), **options) as response:
            return Page(response, await response.text())
