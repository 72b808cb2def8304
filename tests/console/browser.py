"""Debian's chromium, driven as a person would: by the words on the page."""

import shutil

from selenium import webdriver
from selenium.common.exceptions import WebDriverException
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

PATIENCE = 30


class Browser:
    def __init__(self, scale=1):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in ["headless", "no-sandbox", "disable-dev-shm-usage", "hide-scrollbars"]:
            options.add_argument(f"--{flag}")
        # The browser's own services are to reach nothing beyond loopback.
        options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
        options.add_argument("--no-proxy-server")
        options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
        self.driver = webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))
        self._scale = scale
        self.resize(1440, 900)

    def resize(self, width, height):
        metrics = {"width": width, "height": height, "deviceScaleFactor": self._scale, "mobile": False}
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

    def fill(self, name, text, within=""):
        control = self.until(lambda: self.driver.find_element(By.XPATH, f'{within}//*[@name="{name}"]'))
        if control.tag_name != "select":
            control.clear()
        control.send_keys(text)

    def go(self, page):
        self.driver.execute_script("location.hash = arguments[0]", f"#/{page}")

    def script_errors(self):
        """The API's refusals are logged too, and are the page's to show."""
        return [entry["message"] for entry in self.driver.get_log("browser") if entry["source"] != "network"]


MENU, DIALOG = "//aside", "//dialog"


def card(title):
    return f'//section[starts-with(@aria-label, "{title}")]'
