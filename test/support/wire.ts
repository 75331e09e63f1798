// Requests, replies and real clients for every dialect. None of it uses the code under test.
export { askForWhole, askWithSdk, type SdkAnswer, type SdkQuestion } from './wire/clients.ts';
export { type ReplyScript, type ScriptedReply, scriptedReply } from './wire/replies.ts';
export { type RequestScript, requestBody } from './wire/requests.ts';
export { askedOf, DIALECTS, pathOf } from './wire/routes.ts';
