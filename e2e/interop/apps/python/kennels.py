"""A Django REST framework app in one file, with drf-spectacular at the path that its manual uses."""

from django.conf import settings
from django.core.asgi import get_asgi_application
from django.urls import path

settings.configure(
    ROOT_URLCONF=__name__,
    ALLOWED_HOSTS=["shop.example", "127.0.0.1"],
    SECRET_KEY="for tests only",
    INSTALLED_APPS=["django.contrib.contenttypes", "django.contrib.auth", "rest_framework", "drf_spectacular"],
    REST_FRAMEWORK={"DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema"},
    SPECTACULAR_SETTINGS={"TITLE": "Kennels"},
)
app = get_asgi_application()

# These read the settings on import.
from drf_spectacular.views import SpectacularAPIView  # noqa: E402
from rest_framework.request import Request  # noqa: E402
from rest_framework.response import Response  # noqa: E402
from rest_framework.views import APIView  # noqa: E402


class Stays(APIView):
    def get(self, request: Request) -> Response:
        """List the dogs that are staying tonight."""
        return Response(["Rex"])

    def post(self, request: Request) -> Response:
        """Book a kennel for a holiday."""
        return Response(status=201)


urlpatterns = [path("api/stays/", Stays.as_view()), path("api/schema/", SpectacularAPIView.as_view())]
