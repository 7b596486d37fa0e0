"""A Django Ninja app in one file, with the framework's placeholder for a title."""

from django.conf import settings
from django.core.asgi import get_asgi_application
from django.http import HttpRequest
from django.urls import path

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["shop.example", "127.0.0.1"], SECRET_KEY="for tests only")
app = get_asgi_application()

from ninja import NinjaAPI  # noqa: E402 (it reads the settings on import)

api = NinjaAPI()


@api.get("/parcels/{number}")
def get_parcel(request: HttpRequest, number: int) -> dict[str, int]:
    """Track a parcel by its number."""
    return {"number": number}


@api.post("/pickups")
def create_pickup(request: HttpRequest) -> dict[str, str]:
    """Book a courier to collect a parcel."""
    return {"day": "Monday"}


urlpatterns = [path("api/", api.urls)]
