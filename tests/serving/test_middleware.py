import asyncio

from starlette.responses import Response

from fakeradar.serving.middleware import RequestLimitMiddleware, RequestLimits


def test_an_upload_holds_its_slot_until_its_response_and_not_during_cleanup():
    statuses = []

    async def record_status(message):
        if message["type"] == "http.response.start":
            statuses.append(message["status"])

    async def post_upload(is_outer=False):
        scope = {"type": "http", "method": "POST", "path": "/predict", "headers": [(b"host", b"127.0.0.1")]}
        await middleware(scope | {"is_outer": is_outer}, None, record_status)

    async def handle_upload(scope, receive, send):
        if scope["is_outer"]:
            await post_upload()
        await Response()(scope, receive, send)
        if scope["is_outer"]:
            await post_upload()

    middleware = RequestLimitMiddleware(
        handle_upload, RequestLimits(queue=1), lambda _, error: Response(status_code=error.status_code), ["/predict"]
    )
    for _ in range(2):
        asyncio.run(post_upload(is_outer=True))
    assert statuses == [503, 200, 200] * 2
