"""Chromium or Firefox, driven as a person would: by the words on the page."""

import shutil
from pathlib import Path

from selenium import webdriver
from selenium.common.exceptions import WebDriverException
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

PATIENCE = 30
ENGINES = ["chromium", "firefox"]


def chromium(downloads):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ["headless", "no-sandbox", "disable-dev-shm-usage", "hide-scrollbars"]:
        options.add_argument(f"--{flag}")
    # The browser's own services are to reach nothing beyond loopback.
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.add_argument("--no-proxy-server")
    options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    # The tests' authority is in no browser's list.
    options.accept_insecure_certs = True
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


def firefox(downloads):
    options, driver = webdriver.FirefoxOptions(), shutil.which("geckodriver")
    options.binary_location = str(Path(driver).with_name("FirefoxApp") / "firefox")
    options.add_argument("-headless")
    for name, value in {
        "network.dns.disabled": True,
        "network.proxy.type": 0,
        "browser.download.folderList": 2,
        "browser.download.dir": str(downloads),
        "browser.download.alwaysOpenPanel": False,
    }.items():
        options.set_preference(name, value)
    options.accept_insecure_certs = options.enable_bidi = True
    return webdriver.Firefox(options, webdriver.FirefoxService(driver))


class Browser:
    def __init__(self, engine="chromium", downloads="."):
        self.engine, self.downloads, self._errors = engine, Path(downloads), []
        self.driver = {"chromium": chromium, "firefox": firefox}[engine](self.downloads.resolve())
        if engine == "firefox":
            self.driver.script.add_javascript_error_handler(lambda error: self._errors.append(error.text))
        self.resize(1440, 900)

    def resize(self, width, height):
        size = {"width": width, "height": height}
        if self.engine == "firefox":
            self.driver.browsing_context.set_viewport(
                context=self.driver.current_window_handle, viewport=size
            )
        else:
            metrics = size | {"deviceScaleFactor": 1, "mobile": False}
            self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def prefer(self, theme):
        features = [{"name": "prefers-color-scheme", "value": theme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def until(self, condition):
        """Tries again while the page is still drawing, or has just redrawn what was found."""
        wait = WebDriverWait(self.driver, PATIENCE, 0.1, [WebDriverException])
        try:
            return wait.until(lambda _: condition())
        except WebDriverException as error:
            raise AssertionError(f"it never happened; the page says:\n{self.text()}") from error

    def text(self, within=""):
        return self.driver.find_element(By.XPATH, within or "//body").text

    def sees(self, *texts, within=""):
        self.until(lambda: all(text in self.text(within) for text in texts))

    def click(self, words, within=""):
        path = f'{within}//*[self::a or self::button or self::summary][contains(., "{words}")]'
        self.until(lambda: self.driver.find_element(By.XPATH, path).click() or True)

    def all(self, path):
        return self.driver.find_elements(By.XPATH, path)

    def column(self, number, within=""):
        """The first line of each cell."""
        return [cell.text.split("\n")[0] for cell in self.all(f"{within}//tbody/tr/td[{number}]")]

    def control(self, name, within=""):
        return self.until(lambda: self.driver.find_element(By.XPATH, f'{within}//*[@name="{name}"]'))

    def value(self, name, within=""):
        return self.control(name, within).get_property("value")

    def press(self, *keys):
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()

    def tab_to(self, words):
        self.until(
            lambda: self.driver.switch_to.active_element.text == words or self.press(webdriver.Keys.TAB)
        )

    def fill(self, name, text, within=""):
        control = self.control(name, within)
        if control.tag_name == "select":
            return Select(control).select_by_visible_text(text)
        control.clear()
        control.send_keys(text)

    def go(self, page):
        self.driver.execute_script("location.hash = arguments[0]", f"#/{page}")

    def script_errors(self):
        """The API's refusals are logged too, and are the page's to show."""
        if self.engine == "firefox":
            errors, self._errors = self._errors, []
            return errors
        return [entry["message"] for entry in self.driver.get_log("browser") if entry["source"] != "network"]


MENU, DIALOG = "//aside", "//dialog"


def card(title):
    return f'//section[starts-with(@aria-label, "{title}")]'
