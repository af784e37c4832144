"""The explorer as a notebook widget."""

from anywidget import AnyWidget
from traitlets import Unicode

from karush.teaching.explorer.frames import encode_json
from karush.teaching.explorer.page import build_script, build_stylesheet
from karush.teaching.explorer.session import Session


class ExplorerWidget(AnyWidget):
    """Commands arrive as custom messages. The frame is state, so that a saved widget still shows it."""

    _esm = build_script("widget-host.js")
    stylesheet = Unicode(build_stylesheet()).tag(sync=True)
    frame = Unicode().tag(sync=True)

    def __init__(self, session: Session) -> None:
        super().__init__(frame=encode_json(session.build_frame()))
        session.listeners.append(lambda text: self.set_trait("frame", text))
        self.on_msg(lambda _widget, message, _buffers: session.handle_message(message["command"]))
